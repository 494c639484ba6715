program heat
  implicit none
  real(8) :: t(0:65, 0:65, 0:65)
  integer :: step
  call random_number(t)
  do step = 1, 100
    t(1:64, 1:64, 1:64) = (t(0:63, 1:64, 1:64) + t(2:65, 1:64, 1:64) + t(1:64, 0:63, 1:64) &
      + t(1:64, 2:65, 1:64) + t(1:64, 1:64, 0:63) + t(1:64, 1:64, 2:65)) / 6
    t = t + cshift(t, 1, 1) * eoshift(t, 1, 0d0, 2) - spread(sum(t, 3), 3, 66) / 66
  end do
  print *, maxval(t), minloc(t), norm2(matmul(t(:, :, 1), transpose(t(:, :, 2))))
end program
