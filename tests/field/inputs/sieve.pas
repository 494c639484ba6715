program sieve;
var composite: array[2..10000] of boolean; i, j: longint;
begin
  for i := 2 to 10000 do
    if not composite[i] then begin
      writeln(i);
      for j := 2 to 10000 div i do composite[i * j] := true
    end
end.
