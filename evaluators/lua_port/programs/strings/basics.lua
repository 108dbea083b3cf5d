local previous = ""
for line in io.lines() do
  print(#line, line:upper(), line:sub(3, -4), line:reverse():lower(), line < previous)
  io.write(string.char(line:byte(1, 3)), ("ab"):rep(#line % 4, "-"), #line .. "\t\65\x42\z
    ", [[\n]], "\n")
  previous = line
end
