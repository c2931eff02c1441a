--- The fully connected layer.
local core = require "dptlua.core"
local layer = require "dptlua.nn.layer"

---@class dpt.Dense: dpt.WeightedLayer
local Dense =
   layer.define_weighted("Dense", { units = { "count", required = true, positional = true } })

---@param shape integer[]
function Dense:build(shape)
   layer.check_least_rank(shape, 1, "{..., features}")
   local units, features = self.settings.units, shape[#shape]
   layer.make_weights(self, { units, features }, features, units)
end

---@param x dpt.Tensor
---@return dpt.Tensor
function Dense:forward(x)
   return core.ops.dense(x, self.weight, self.bias)
end

return { Dense = Dense }
