local function insert(node, key)
  if not node then return {key = key, children = {}} end
  local side = key < node.key and "left" or "right"
  node.children[side] = insert(node.children[side], key)
  return node
end
local root
for _ = 1, 16 do root = insert(root, io.read("n")) end
local queue, head = {{node = root, ["depth"] = 0}}, 1
while queue[head] do
  local node, depth = queue[head].node, queue[head].depth
  print(depth, node.key)
  for _, side in ipairs {"left", "right"} do
    if node.children[side] then queue[#queue + 1] = {node = node.children[side], depth = depth + 1} end
  end
  head = head + 1
end
