--- How a built-in layer is defined. Each keeps its checked options in `settings`, as plain data.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local format = require "dptlua.format"
local initializers = require "dptlua.nn.initializers"
local module = require "dptlua.nn.module"
local options = require "dptlua.options"

local layer = {}

---@type dpt.OptionKind
layer.TENSOR = { "a tensor", core.is_tensor }

---@class dpt.Layer: dpt.Module
---@field settings table<string, any>

---@param name string
---@param rules table<string, dpt.OptionRule>
---@return any class
function layer.define(name, rules)
   rules.name = { module.NAME }
   return module.class(name, function(given)
      local settings = options.read("nn." .. name, given, rules)
      local fields = { name = settings.name, settings = settings }
      settings.name = nil
      return fields
   end)
end

layer.initializers = initializers.named
layer.INIT = { initializers.KIND, "glorot_uniform" }

---@class dpt.WeightedLayer: dpt.Layer
---@field weight dpt.Tensor
---@field bias dpt.Tensor?

---@param owner dpt.WeightedLayer
---@param shape integer[] outputs first and inputs last
---@param cells integer of the kernel
function layer.make_weights(owner, shape, cells)
   local fan_in, fan_out = cells * shape[#shape], cells * shape[1]
   local values <close> = initializers.draw(owner.settings.init, shape, fan_in, fan_out)
   owner.weight = module.parameter(values)
   owner.bias = owner.settings.bias and module.parameter(core.zeros { shape[1] }) or nil
end

---@param shape integer[]
---@param rank integer
---@param wanted string
function layer.check_rank(shape, rank, wanted)
   if #shape < rank then
      errors.raise("the input must be %s, not shape %s", wanted, format.shape(shape))
   end
end

--- The shape of an input that must have exactly `rank` dimensions.
---@param x any
---@param rank integer
---@param wanted string
---@return integer[]
function layer.check_input(x, rank, wanted)
   local shape = options.check("the input", x, layer.TENSOR):shape()
   if #shape ~= rank then
      errors.raise("the input must be %s, not shape %s", wanted, format.shape(shape))
   end
   return shape
end

--- A new handle, even where there is nothing to add.
---@param x dpt.Tensor
---@param dim integer
---@param before integer zeros
---@param after integer
---@return dpt.Tensor
function layer.pad(x, dim, before, after)
   local function zeros(count)
      local shape = x:shape()
      shape[dim] = count
      return count > 0 and core.zeros(shape, { dtype = x:dtype(), device = x:device() }) or nil
   end
   local first <close> = zeros(before)
   local last <close> = zeros(after)
   local parts = first and { first, x, last } or { x, last }
   return parts[2] and core.ops.concat(parts, dim) or x:to(x:dtype())
end

--- Defines a layer that has no arrays.
---@param name string
---@param rules table<string, dpt.OptionRule>
---@param forward fun(self: dpt.Layer, x: dpt.Tensor): dpt.Tensor
---@return fun(options: table?): dpt.Layer
function layer.define_stateless(name, rules, forward)
   local class = layer.define(name, rules)
   class.forward = forward
   return class
end

---@param name string
---@param op fun(x: dpt.Tensor): dpt.Tensor
---@return fun(options: table?): dpt.Layer
function layer.define_function(name, op)
   return layer.define_stateless(name, {}, function(_, x)
      return op(x)
   end)
end

return layer
