--- The base of all layers: calling, building, and finding the arrays and layers inside.
--- A layer's own field may hide a method, so the library calls methods through `module.base`.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local options = require "dptlua.options"
local scope = require "dptlua.scope"

local module = {}

---@class dpt.Module
---@field type string the name of its class
---@field name string? stands for its position in a container
---@field training boolean
---@field built boolean
---@field forward fun(self: dpt.Module, ...: any): any
---@field build? fun(self: dpt.Module, ...: integer[])
---@overload fun(...: any): any
local Module = { training = true, built = false }
module.base = Module

---@type table<table, true>
local classes = setmetatable({}, { __mode = "k" })

--- Whether each array is trained.
---@type table<dpt.Tensor, boolean>
local trainable = setmetatable({}, { __mode = "k" })

--- The shape of the input that each layer was built for; of a list of inputs, a list of shapes.
---@type table<dpt.Module, table>
module.input_shapes = setmetatable({}, { __mode = "k" })

--- The layers that are frozen, or will be once they are built.
---@type table<dpt.Module, true?>
module.frozen = setmetatable({}, { __mode = "k" })

--- Hears of each layer that has run.
---@type fun(layer: dpt.Module, output: any)?
local observer

---@param value any
---@return boolean
function module.is_layer(value)
   return classes[getmetatable(value)] == true
end

---@type dpt.OptionKind
module.LAYER = { "a layer, such as nn.ReLU()", module.is_layer }

---@type dpt.OptionKind
module.TENSOR = { "a tensor", core.is_tensor }

---@type dpt.OptionKind
module.NAME = {
   'a string with no "/" or "."',
   function(value)
      return type(value) == "string" and value:find "^[^/.%z]+$"
   end,
}

--- The fields in which each layer's `build` left arrays.
---@type table<dpt.Module, any[]>
local array_fields = setmetatable({}, { __mode = "k" })

--- The layers built so far by the outermost first call that is in progress.
---@type dpt.Module[]?
local fresh

---@param layer dpt.Module
---@param ... any
local function run_build(layer, ...)
   local shapes = table.pack(...)
   if not core.is_tensor(shapes[1]) then
      errors.raise("the input must be a tensor, not %s", core.describe(shapes[1]))
   end
   -- So that the parameters are made beside the input.
   local _ <close> = scope.switch(core.set_default_device, shapes[1]:device())
   for index = 1, shapes.n do
      shapes[index] = core.is_tensor(shapes[index]) and shapes[index]:shape() or nil
   end
   layer:build(table.unpack(shapes, 1, shapes.n))
   array_fields[layer] = {}
   for key, value in next, layer do
      if trainable[value] ~= nil then
         table.insert(array_fields[layer], key)
      end
   end
   module.walk(layer, function(_, inner)
      if module.is_layer(inner) and rawget(inner, "training") == nil and not layer.training then
         inner.training = false
      end
   end)
   if module.frozen[layer] then
      module.set_frozen(layer, true)
   end
end

---@param input any
---@return table? shape nil unless the input is a tensor or a list of them
local function shape_of(input)
   if core.is_tensor(input) then
      return input:shape()
   end
   local shapes = {}
   for index, own in ipairs(type(input) == "table" and input or {}) do
      if not core.is_tensor(own) then
         return nil
      end
      shapes[index] = own:shape()
   end
   return shapes[1] and shapes
end

--- Builds a layer. Unless the result is told that the call `has_ended`, closing it undoes that, and
--- the building of those inside: a call that failed must not fix their sizes.
---@param layer dpt.Module
---@param ... any
---@return table
local function build(layer, ...)
   local outer, built = fresh, fresh or {}
   local first = #built + 1
   if layer.build then
      run_build(layer, ...)
   end
   layer.built, built[first], fresh = true, layer, built
   module.input_shapes[layer] = shape_of((...))
   return scope.on_exit(function(attempt)
      fresh = outer
      for index = attempt.has_ended and #built + 1 or first, #built do
         built[index].built = false
      end
   end)
end

---@param layer dpt.Module
---@param attempt table?
---@param ... any
---@return any ...
local function finish(layer, attempt, ...)
   if attempt then
      attempt.has_ended = true
   end
   if observer then
      observer(layer, (...))
   end
   return ...
end

---@param layer dpt.Module
---@param ... any
---@return any ...
local function call(layer, ...)
   if not layer.forward then
      errors.raise("%s has no forward method", layer.type)
   end
   local attempt <close> = not layer.built and build(layer, ...) or nil
   return finish(layer, attempt, layer:forward(...))
end

---@param watch fun(layer: dpt.Module, output: any)?
---@return fun(layer: dpt.Module, output: any)? previous
function module.set_observer(watch)
   local previous = observer
   observer = watch
   return previous
end

--- Whether layers are being watched one by one, so that containers must not fuse them.
---@return boolean
function module.is_observed()
   return observer ~= nil
end

---@param layer dpt.Module
---@return string
local function to_string(layer)
   return layer.name and ("%s %q"):format(layer.type, layer.name) or layer.type
end

--- Makes a class. Calling it gives a layer with the fields that `make_fields` returns.
---@param name string
---@param make_fields fun(given: any): table
---@return any
function module.class(name, make_fields)
   local class = { type = name, __call = call, __tostring = to_string }
   class.__index = class
   classes[class] = true
   return setmetatable(class, {
      __index = Module,
      __call = function(_, given)
         if core.is_tensor(given) then
            errors.raise("%s is a class: make a layer with %s(), and call that", name, name)
         end
         return setmetatable(make_fields(given), class)
      end,
   })
end

--- A class for a layer of your own; the table given to its constructor becomes the layer's fields.
---@param name string
---@return any
function module.define(name)
   options.check("nn.module: the name", name, "string")
   return module.class(name, function(given)
      local fields = {}
      for key, value in pairs(options.check(name .. ": the fields", given or {}, "table")) do
         if key == "type" or key == "training" or key == "built" then
            errors.raise('%s: every layer has a "%s"; give the field another name', name, key)
         end
         fields[key] = value
      end
      if fields.name ~= nil then
         options.check(name .. ": name", fields.name, module.NAME)
      end
      return fields
   end)
end

---@param what string
---@param values dpt.Tensor
---@param is_parameter boolean
---@return dpt.Tensor
local function make_array(what, values, is_parameter)
   options.check(what .. ": the argument", values, module.TENSOR)
   local array = core.copy(values, what, is_parameter)
   trainable[array] = is_parameter
   return array
end

--- A trainable copy of `values`.
---@param values dpt.Tensor
---@return dpt.Tensor
function module.parameter(values)
   return make_array("nn.parameter", values, true)
end

--- A copy of `values` that is saved and broadcast with its model, but not trained.
---@param values dpt.Tensor
---@return dpt.Tensor
function module.buffer(values)
   return make_array("nn.buffer", values, false)
end

--- Integers and then strings, each sorted, because `pairs` differs between processes.
---@param fields table
---@return (integer|string)[]
local function ordered_keys(fields)
   local keys = {}
   for key, value in next, fields do
      local may_matter = type(value) == "table" or type(value) == "userdata"
      if may_matter and (math.type(key) == "integer" or type(key) == "string") then
         keys[#keys + 1] = key
      end
   end
   table.sort(keys, function(a, b)
      if type(a) ~= type(b) then
         return type(a) == "number"
      end
      return a < b
   end)
   return keys
end

--- Visits each layer and tensor once, a layer before what it holds.
---@param root dpt.Module
---@param visit fun(path: string, value: any, owner: dpt.Module?)
function module.walk(root, visit)
   local seen = {}
   ---@param value any
   ---@param path string
   ---@param owner dpt.Module?
   local function descend(value, path, owner)
      if seen[value] then
         return
      end
      seen[value] = true
      local is_layer = module.is_layer(value)
      if is_layer or core.is_tensor(value) then
         visit(path, value, owner)
      end
      if is_layer or type(value) == "table" and getmetatable(value) == nil then
         for _, key in ipairs(ordered_keys(value)) do
            local child = value[key]
            local label = math.type(key) and module.is_layer(child) and child.name or key
            descend(
               child,
               path == "" and tostring(label) or path .. "." .. label,
               is_layer and value or owner
            )
         end
      end
   end
   descend(root, "", nil)
end

---@param value any a layer, without what it holds, or a tensor
---@param is_frozen boolean
function module.set_frozen_alone(value, is_frozen)
   if module.is_layer(value) then
      module.frozen[value] = is_frozen or nil
   else
      core.set_frozen(value, is_frozen)
   end
end

---@param root dpt.Module
---@param is_frozen boolean
---@return dpt.Module root
function module.set_frozen(root, is_frozen)
   module.walk(root, function(_, value)
      module.set_frozen_alone(value, is_frozen)
   end)
   return root
end

errors.add_context(function(frames)
   local innermost, outermost
   for _, frame in ipairs(frames) do
      if frame.func == call then
         innermost, outermost = innermost or frame.first_argument, frame.first_argument
      end
   end
   if not innermost then
      return nil
   end
   local place = ""
   module.walk(outermost, function(path, value)
      place = value == innermost and path or place
   end)
   return place == "" and "in " .. innermost.type or ("layer %s, %s"):format(place, innermost.type)
end)

--- Nil for what is neither a parameter nor a buffer. A leaf is a parameter however it was made.
---@param value any
---@return boolean?
local function is_trained(value)
   return core.is_leaf(value) or trainable[value]
end

--- A layer that has never run has no parameters yet, and would be left out without a word.
---@param model dpt.Module
---@param what string
function module.check_built(model, what)
   module.walk(model, function(path, layer)
      if module.is_layer(layer) and layer.build and not layer.built then
         local name = path == "" and layer.type or ("layer %s (%s)"):format(path, layer.type)
         local text =
            "%s: %s has never run, so it has no parameters; call it or initialize it first"
         errors.raise(text, what, name)
      end
   end)
end

---@class dpt.StateEntry
---@field name string
---@field tensor dpt.Tensor
---@field trainable boolean
---@field frozen boolean? a parameter that is not being trained

--- Parameters and buffers, in an order that is the same in every process.
---@return dpt.StateEntry[]
function Module:state()
   local entries, taken = {}, {}
   module.walk(self, function(path, value)
      for _, key in ipairs(array_fields[value] or {}) do
         if core.is_tensor(value[key]) and is_trained(value[key]) == nil then
            local text = "%s: the array in %s has been replaced; change it with :assign"
            errors.raise(text, value.type, key)
         end
      end
      if is_trained(value) ~= nil then
         if taken[path] then
            errors.raise('two arrays are named "%s"; give their layers different names', path)
         end
         taken[path] = true
         local is_frozen = is_trained(value) and not value.requires_grad
         entries[#entries + 1] = {
            name = path,
            tensor = value,
            trainable = is_trained(value) and not is_frozen,
            frozen = is_frozen or nil,
         }
      end
   end)
   return entries
end

--- The shape of a batch, given that of a sample. With several inputs, both are lists of shapes.
---@param rows integer
---@param sample table
---@return table
function module.batch_shape(rows, sample)
   if type(sample[1]) ~= "table" then
      return { rows, table.unpack(sample) }
   end
   local shapes = {}
   for index, shape in ipairs(sample) do
      shapes[index] = module.batch_shape(rows, shape)
   end
   return shapes
end

--- A tensor that has only a shape, or a list of them for a list of shapes.
---@param shape table
---@param dtype dpt.DType?
---@return any
function module.placeholder(shape, dtype)
   if type(shape) ~= "table" or type(shape[1]) ~= "table" then
      return core.placeholder(shape):to(dtype or "f32")
   end
   local inputs = {}
   for index, own in ipairs(shape) do
      inputs[index] = module.placeholder(own, dtype)
   end
   return inputs
end

--- Runs a model on a tensor that has only a shape.
---@param model dpt.Module
---@param shape integer[]
---@param watch fun(layer: dpt.Module, output: any)
---@return integer[]? shape of the output, if that is a tensor
function module.trace(model, shape, watch)
   local _ <close> = scope.switch(core.set_tracing, true)
   local _ <close> = scope.switch(module.set_observer, watch)
   local output = scope.no_grad(call, model, module.placeholder(shape))
   return core.is_tensor(output) and output:shape() or nil
end

--- Makes the parameters for inputs of `shape`, batch included, without computing anything.
---@param shape integer[]
---@return integer[]? shape of the output
function Module:initialize(shape)
   return module.trace(self, shape, function() end)
end

return module
