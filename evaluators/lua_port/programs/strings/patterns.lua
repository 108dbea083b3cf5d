for line in io.lines() do
  print(line:find("%s(%a+)%s"))
  print(line:match("(%l+)=(%d+)"), line:match("%b()"), line:match("^(.-)%s+()"), line:find("(", 1, true))
  print(line:gsub("(%w)(%w*)", "%2%1"))
  print(line:gsub("%f[%w]%l", string.upper, 3))
  print((line:gsub("[aeiou]", {a = "4", e = 3, o = false})), line:match("([^%s])%1"))
end
