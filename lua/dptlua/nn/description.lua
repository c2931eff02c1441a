--- Models as plain data, which is how files hold them.
local Graph = require "dptlua.nn.graph"
local containers = require "dptlua.nn.containers"
local errors = require "dptlua.errors"
local layers = require "dptlua.nn.layers"
local module = require "dptlua.nn.module"
local options = require "dptlua.options"

local description = {}

--- The name of the layer's class, if its forward is the library's.
---@param layer dpt.Module
---@return string?
function description.type_of(layer)
   return layer.forward == Graph.forward and "Graph" or containers.built_in_type(layer)
end

--- The layers that a description froze. That much freezing is saved with a model.
---@type table<dpt.Module, true?>
local born_frozen = setmetatable({}, { __mode = "k" })

--- The arrays met so far, the description of each layer, and the number of ids given out.
---@alias dpt.Described { arrays: table, layers: table<dpt.Module, table>, ids: integer }

---@param layer dpt.Module
---@param seen dpt.Described
---@return table
local function describe(layer, seen)
   ---@cast layer dpt.Residual|dpt.Layer
   local kind, earlier = description.type_of(layer), seen.layers[layer]
   if earlier and #module.base.state(layer) > 0 then
      seen.ids = seen.ids + (earlier.id and 0 or 1)
      earlier.id = earlier.id or seen.ids
      return { type = kind, same_as = earlier.id }
   end
   local is_tied = false
   for _, entry in ipairs(layers[kind] and module.base.state(layer) or {}) do
      is_tied, seen.arrays[entry.tensor] = is_tied or seen.arrays[entry.tensor] or false, true
   end
   if not kind or is_tied then
      return { type = layer.type, name = layer.name, scripted = true }
   end
   local data = { type = kind, name = layer.name }
   data.frozen = born_frozen[layer] and module.frozen[layer]
   seen.layers[layer] = data
   for key, value in pairs(layer.settings or {}) do
      data[key] = value
   end
   if not layers[kind] then
      data.layers = {}
      for index, child in ipairs(layer) do
         data.layers[index] = describe(child, seen)
      end
      data.shortcut = layer.shortcut and describe(layer.shortcut, seen)
   end
   return data
end

--- A layer's `type`, `name` and options; a container's `layers` and `shortcut`. A layer that is
--- used again has an `id`, which its later places give as `same_as`. What only a script can
--- rebuild, which is its own layers and arrays that two layers share, is marked `scripted`.
---@param layer dpt.Module
---@return table
function description.of(layer)
   return describe(layer, { arrays = {}, layers = {}, ids = 0 })
end

---@param data table
---@return any class
local function class_of(data)
   local kind = options.check("a layer's type", data.type, "string")
   if data.scripted then
      errors.raise(
         "its %s is written in Lua or shares weights, and files hold no code; "
            .. "make the model in your script and call model:load_weights(path)",
         kind
      )
   end
   return layers[kind]
      or containers.classes[kind]
      or kind == "Graph" and Graph
      or errors.raise('this version of dptlua has no layer "%s"', kind)
end

--- Puts the wiring of a Graph's layers back beside them.
---@param given table
local function attach_steps(given)
   local steps = options.check("Graph: steps", given.steps, "list")
   for index, child in ipairs(given) do
      local step = options.check("Graph: a step", steps[index], "table")
      given[index] = { child, from = step.from, as = step.as }
   end
   given.steps = nil
end

---@param data table
---@param made table<any, dpt.Module> by id, and by description
---@return dpt.Module
local function build(data, made)
   options.check("a layer's description", data, "table")
   if made[data] or data.same_as then
      return made[data.same_as or data] or errors.raise "a layer is the same as one that is missing"
   end
   local class, given = class_of(data), {}
   for key, value in pairs(data) do
      given[key] = value
   end
   given.type, given.id, given.frozen = nil, nil, nil
   if not layers[data.type] then
      for index, child in ipairs(options.check(data.type .. ": layers", data.layers, "table")) do
         given[index] = build(child, made)
      end
      given.layers, given.shortcut = nil, data.shortcut and build(data.shortcut, made)
   end
   if class == Graph then
      attach_steps(given)
   end
   local layer = class(given)
   made[data], made[data.id or data] = layer, layer
   born_frozen[layer] = data.frozen and true or nil
   return data.frozen and module.set_frozen(layer, true) or layer
end

--- Makes the layer that `data` describes, not yet built. An importer may mark a layer `frozen`, and
--- may share one by giving the same table twice.
---@param data table
---@return dpt.Module
function description.build(data)
   return build(data, {})
end

return description
