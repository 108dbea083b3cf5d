local worker = coroutine.create(function(total, count)
  for i = 1, count do
    local add, scale = coroutine.yield(total, i, coroutine.isyieldable())
    total = (total + add) * scale % 10007
  end
  return "done", total
end)
print(coroutine.status(worker), coroutine.resume(worker, io.read("n"), io.read("n") % 4 + 1))
while coroutine.status(worker) == "suspended" do print(coroutine.resume(worker, io.read("n", "n"))) end
print(coroutine.status(worker), coroutine.isyieldable(), coroutine.resume(worker))
