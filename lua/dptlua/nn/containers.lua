--- Layers made of layers. They fuse batch norm with the bias before it and the sum and ReLU after
--- it, and convolution with pooling. What passes between built-in layers is freed at once, since no
--- script can have seen it.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local folding = require "dptlua.nn.folding"
local layers = require "dptlua.nn.layers"
local module = require "dptlua.nn.module"
local options = require "dptlua.options"
local scope = require "dptlua.scope"
local split_argument = require("dptlua.nn.layer").split_argument

local containers = {}

---@param name string
---@param rules table<string, dpt.OptionRule>
---@return any class
local function define(name, rules)
   rules.name, rules.recompute = { module.NAME }, { "boolean" }
   local what = "nn." .. name
   return module.class(name, function(given)
      local entries, named, count = split_argument(what, given or {})
      local fields = options.read(what, named, rules)
      for index = 1, count do
         fields[index] =
            options.check(("%s: entry %d"):format(what, index), entries[index], module.LAYER)
      end
      return fields
   end)
end

---@class dpt.Sequential: dpt.Module
---@field [integer] dpt.Module
---@field recompute boolean? backward works the layers' results out again instead of keeping them
local Sequential = define("Sequential", {})

---@class dpt.Residual: dpt.Sequential
---@field shortcut dpt.Module?
local Residual = define("Residual", { shortcut = { module.LAYER } })

containers.classes = { Sequential = Sequential, Residual = Residual }

--- Layers are known by their `forward`, so that one that a script has replaced counts as its own.
---@type table<function, string>
local built_in = {}

--- The name of the layer's class, if its forward is the library's.
---@param layer dpt.Module?
---@return string?
function containers.built_in_type(layer)
   return layer and built_in[layer.forward]
end

--- Whether no script's code runs inside the layer.
---@param layer dpt.Module
---@param also function? a `forward` of the library's that the caller can follow too
---@return boolean
local function is_sealed(layer, also)
   ---@cast layer dpt.Residual
   if not (built_in[layer.forward] or also and layer.forward == also) then
      return false
   end
   for _, child in ipairs(layer) do
      if not is_sealed(child, also) then
         return false
      end
   end
   return not layer.shortcut or is_sealed(layer.shortcut, also)
end
containers.is_sealed = is_sealed

---@param layer dpt.Module?
---@param class_name string
---@return boolean
local function can_fuse(layer, class_name)
   return containers.built_in_type(layer) == class_name and not module.is_observed()
end

--- A tensor on its way through a container.
---@class dpt.Flow
---@field value any
---@field is_private boolean no script can have seen it
---@field bias dpt.Tensor? that a convolution has left for the batch norm after it to add

---@param flow dpt.Flow
local function drop(flow)
   if flow.is_private then
      folding.forget(flow.value)
      core.release(flow.value)
   end
end

--- Sends the flow through a layer.
---@param flow dpt.Flow
---@param layer dpt.Module
---@param ... any
local function advance(flow, layer, ...)
   local output, sealed = layer(flow.value, ...), is_sealed(layer)
   flow.is_private = flow.is_private and sealed
   if not rawequal(output, flow.value) then
      drop(flow)
      flow.value, flow.is_private = output, sealed
   end
end

---@param flow dpt.Flow
---@param norm dpt.Module
---@param relu boolean?
---@param residual dpt.Tensor?
local function advance_norm(flow, norm, relu, residual)
   advance(flow, norm, relu, residual, flow.bias)
   flow.bias = nil
end

---@param size integer|integer[]
---@return boolean
local function is_two(size)
   return size == 2 or type(size) == "table" and size[1] == 2 and size[2] == 2
end

--- Whether a layer is the max pooling that conv2d can do itself.
---@param layer dpt.Module?
---@return boolean
local function is_plain_pooling(layer)
   if not can_fuse(layer, "MaxPool") then
      return false
   end
   local settings = (layer --[[@as dpt.Layer]]).settings
   return is_two(settings.kernel) and is_two(settings.stride or 2) and settings.padding == "valid"
end

--- Sends the flow through a layer, and through those of the next two that it can fuse with. ReLU
--- and max pooling give the same values and gradients in either order, so pooling goes first.
---@param flow dpt.Flow
---@param first dpt.Module
---@param second dpt.Module?
---@param third dpt.Module?
---@return integer layers that are done
local function advance_fused(flow, first, second, third)
   local has_relu = can_fuse(second, "ReLU")
   if can_fuse(first, "BatchNorm") then
      advance_norm(flow, first, has_relu)
      return has_relu and 2 or 1
   elseif has_relu and can_fuse(first, "Residual") then
      advance(flow, first, true)
      return 2
   elseif can_fuse(first, "Conv2d") and can_fuse(second, "BatchNorm") then
      advance(flow, first, false, true)
      flow.bias = (first --[[@as dpt.Conv2d]]).bias
      return 1
   elseif can_fuse(first, "Conv2d") and is_plain_pooling(has_relu and third or second) then
      advance(flow, first, true)
      if has_relu then
         advance(flow, second --[[@as dpt.Module]])
      end
      return has_relu and 3 or 2
   elseif second and can_fuse(first, "ReLU") and can_fuse(second, "MaxPool") then
      advance(flow, second)
      advance(flow, first)
      return 2
   end
   advance(flow, first)
   return 1
end

--- Runs a container's layers from the first to `last`, after which only a batch norm may follow.
---@param container dpt.Sequential
---@param last integer
---@param x any
---@return dpt.Flow
local function run(container, last, x)
   local flow, index = { value = x, is_private = false }, 1
   while index <= last do
      index = index + advance_fused(flow, table.unpack(container, index, index + 2))
   end
   return flow
end

---@param container dpt.Sequential
---@return table?
local function recomputing(container)
   return container.recompute and scope.switch(core.set_recomputing, true) or nil
end

---@param x any
---@param extra nil
---@return any
function Sequential:forward(x, extra)
   if extra ~= nil then
      errors.raise "Sequential takes one input; put several in a table"
   end
   local _ <close> = recomputing(self)
   return run(self, #self, x).value
end

--- Broadcasting would hide a block that changes the shape and has no shortcut to match.
---@param body dpt.Tensor
---@param skip dpt.Tensor
---@return dpt.Tensor
local function add_branches(body, skip)
   if core.describe(body) ~= core.describe(skip) then
      errors.raise(
         "the layers give %s but the shortcut gives %s",
         core.describe(body),
         core.describe(skip)
      )
   end
   return core.ops.add(body, skip)
end

---@param x dpt.Tensor
---@param relu boolean? from a container that fuses the ReLU after the block
---@return dpt.Tensor
function Residual:forward(x, relu)
   if relu ~= nil and relu ~= true then
      errors.raise "Residual takes one input"
   end
   local _ <close> = recomputing(self)
   local ends_in_norm = can_fuse(self[#self], "BatchNorm")
   local body = run(self, ends_in_norm and #self - 1 or #self, x)
   local skip = { value = x, is_private = false }
   if self.shortcut then
      advance(skip, self.shortcut)
   end
   if ends_in_norm then
      advance_norm(body, self[#self], relu, skip.value)
      drop(skip)
      return body.value
   end
   local sum = add_branches(body.value, skip.value)
   drop(body)
   drop(skip)
   if not relu then
      return sum
   end
   local private <close> = sum
   return private:relu()
end

for _, classes in ipairs { layers, containers.classes } do
   for name, class in pairs(classes) do
      built_in[class.forward] = name
   end
end

return containers
