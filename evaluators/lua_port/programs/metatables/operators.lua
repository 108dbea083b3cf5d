local Vector = {}
local function vector(x, y) return setmetatable({x, y}, Vector) end
function Vector.__add(a, b) return vector(a[1] + b[1], a[2] + b[2]) end
function Vector.__mul(k, a) return vector(k * a[1], k * a[2]) end
function Vector.__unm(a) return -1 * a end
function Vector.__band(a, mask) return vector(a[1] & mask, a[2] & mask) end
function Vector.__len(a) return a[1] * a[1] + a[2] * a[2] end
function Vector.__eq(a, b) return a[1] == b[1] and a[2] == b[2] end
function Vector.__lt(a, b) return #a < #b end
function Vector.__le(a, b) return #a <= #b end
function Vector.__concat(a, b) return tostring(a) .. tostring(b) end
function Vector.__tostring(a) return "(" .. a[1] .. ", " .. a[2] .. ")" end
local a, b = vector(io.read("n", "n")), vector(io.read("n", "n"))
print(a + 3 * b, -a, a & 15, #b, a == -(-a), a ~= b, a > b, a <= b, "a is " .. a .. b, rawequal(a, 1 * a))
