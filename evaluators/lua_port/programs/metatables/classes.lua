local Shape = {}
Shape.__index = Shape
function Shape.new(class, width, height) return setmetatable({width = width, height = height}, class) end
function Shape:area() return self.width * self.height end
function Shape:report() print(self:area(), self.corners, getmetatable(self) == Shape) end
local Triangle = setmetatable({corners = 3}, Shape)
Triangle.__index = Triangle
function Triangle:area() return Shape.area(self) // 2 end
for _ = 1, 5 do
  local class = io.read("n") % 2 == 0 and Shape or Triangle
  class:new(io.read("n", "n")):report()
end
