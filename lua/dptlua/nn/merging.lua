--- Layers that make one tensor of a list.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local layer = require "dptlua.nn.layer"

local merging = {}

---@param inputs any
---@return dpt.Tensor[]
local function check_list(inputs)
   if type(inputs) ~= "table" or #inputs < 2 then
      errors.raise("the input must be a list of two or more tensors, not %s", core.describe(inputs))
   end
   for index, input in ipairs(inputs) do
      if not core.is_tensor(input) then
         errors.raise("input %d must be a tensor, not %s", index, core.describe(input))
      end
   end
   return inputs
end

--- Broadcasting alone would line a shorter shape's batch up with some other dimension.
---@param x dpt.Tensor
---@param other dpt.Tensor
---@return dpt.Tensor
local function with_rank_of(x, other)
   local shape = x:shape()
   for _ = #shape + 1, #other:shape() do
      table.insert(shape, math.min(#shape + 1, 2), 1)
   end
   return x:reshape(shape)
end

---@param name string
---@param op dpt.BinaryOp
---@return fun(options: table?): dpt.Layer
local function define_fold(name, op)
   return layer.define_function(name, function(inputs)
      local result = check_list(inputs)[1]
      for index = 2, #inputs do
         local left <close> = with_rank_of(result, inputs[index])
         local right <close> = with_rank_of(inputs[index], result)
         core.release(index > 2 and result)
         result = op(left, right)
      end
      return result
   end)
end

merging.Add = define_fold("Add", core.ops.add)
merging.Multiply = define_fold("Multiply", core.ops.mul)

local CONCAT = { dim = { "integer", -1, positional = true } }
merging.Concat = layer.define_stateless("Concat", CONCAT, function(self, inputs)
   return core.ops.concat(check_list(inputs), self.settings.dim)
end)

return merging
