--- A model's parameters and its buffers as two flat vectors in host memory. On the CPU those are
--- the model's own elements, and the copies cost nothing.
local core = require "dptlua.core"
local module = require "dptlua.nn.module"

---@class dpt.FlatArrays
---@field weights dpt.Tensor
---@field statistics dpt.Tensor? if the model has f32 buffers
---@field on_device dpt.Tensor[] the same two, where the model is
---@field gradients dpt.Tensor where the model is
local Arrays = {}
Arrays.__index = Arrays

---@param model dpt.Module
---@param optimizer dpt.Optimizer bound to it
---@return dpt.FlatArrays
function Arrays.new(model, optimizer)
   local buffers = {}
   for _, entry in ipairs(module.base.state(model)) do
      local is_buffer = not (entry.trainable or entry.frozen)
      buffers[#buffers + 1] = is_buffer and entry.tensor:dtype() == "f32" and entry.tensor or nil
   end
   local values, gradients = optimizer.handle:buffers()
   local on_device = { values:reshape { -1 }, buffers[1] and core.gather_flat(buffers) }
   return setmetatable({
      weights = on_device[1]:to "cpu",
      statistics = on_device[2] and on_device[2]:to "cpu",
      on_device = on_device,
      gradients = gradients:reshape { -1 },
   }, Arrays)
end

--- Brings the vectors up to date with the model.
function Arrays:read()
   for index, vector in ipairs { self.weights, self.statistics } do
      vector:assign(self.on_device[index])
   end
end

function Arrays:write_statistics()
   if self.statistics then
      self.on_device[2]:assign(self.statistics)
   end
end

--- Brings the model up to date with the vectors.
function Arrays:write()
   self.on_device[1]:assign(self.weights)
   self:write_statistics()
end

return Arrays
