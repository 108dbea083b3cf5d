local function resource(name)
  return setmetatable({}, {__close = function(_, cause) print("closed", name, cause) end})
end
local function work(n)
  local limit <const> = 3
  local outer <close> = resource(n)
  for i = 1, limit do
    local inner <close> = resource(n + i)
    if (n + i) % 5 == 0 then error(i, 0) end
    if (n + i) % 4 == 0 then return "early" end
    if (n + i) % 3 == 0 then break end
  end
  return "finished"
end
for _ = 1, 10 do print(pcall(work, io.read("n"))) end
