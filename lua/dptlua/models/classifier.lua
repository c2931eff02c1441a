--- How every ready-made network ends: in logits or, with one class, a probability.
local nn = require "dptlua.nn"

local classifier = {}

---@type dpt.OptionRule
classifier.CLASSES = { "count", required = true, positional = true }

---@param layers dpt.Module[]
---@param classes integer
---@param l2 number?
---@return dpt.Module
function classifier.finish(layers, classes, l2)
   table.insert(layers, nn.Dense { classes, l2 = l2, name = "head" })
   table.insert(layers, classes == 1 and nn.Sigmoid() or nil)
   return nn.Sequential(layers)
end

return classifier
