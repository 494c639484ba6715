local counts, distinct = {}, 0
for _ = 1, 3 do
  for line in io.lines("words.txt") do
    for word in line:gmatch("%a+") do
      if not counts[word] then distinct = distinct + 1 end
      counts[word] = (counts[word] or 0) + #word:reverse()
    end
  end
end
print(distinct)
