local line = io.read("l")
local points = {}
for i = 1, 8 do points[i] = line:byte(i) << i end
local text = utf8.char(table.unpack(points)) .. "\u{20AC}"
print(#text, utf8.len(text), utf8.offset(text, 4), utf8.codepoint(text, utf8.offset(text, -2)))
for position, point in utf8.codes(text) do io.write(position, ":", point, " ") end
local packed = string.pack(">I2<i4s1z", #line, -points[5], line:sub(1, 5), line:sub(-4))
print(packed:byte(1, -1))
print(string.unpack(">I2<i4s1z", packed))
