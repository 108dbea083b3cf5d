local function task(n)
  local guard <close> = setmetatable({}, {__close = function() print("released", n) end})
  print(pcall(function() error(coroutine.yield(n) + n, 0) end))
  print(coroutine.status((coroutine.running())))
  if n % 2 == 0 then error({n}) end
  coroutine.yield("paused")
end
for _ = 1, 6 do
  local thread = coroutine.create(task)
  print(coroutine.resume(thread, io.read("n")))
  local ok, result = coroutine.resume(thread, io.read("n"))
  print(ok, ok and result or result[1], coroutine.status(thread))
  print((coroutine.close(thread)), coroutine.status(thread))
end
