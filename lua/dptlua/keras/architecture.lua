--- Translates a Keras model to a description. A Sequential stays one and a functional model becomes
--- a Graph, with their nesting and order, so that the result still says where Keras keeps weights.
local Config = require "dptlua.keras.config"
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local format = require "dptlua.format"
local layers = require "dptlua.keras.layers"
local options = require "dptlua.options"
local wiring = require "dptlua.keras.wiring"

--- Stands for a height, width or length that the model leaves open.
local OPEN_SIZE = 224

--- A small file could otherwise nest shared models into a pass that never ends.
local MAX_CALLS = 100000

--- What the layers of a model have in common.
---@class dpt.keras.Scope
---@field has_weights boolean
---@field is_frozen boolean?
---@field shared table<any, dpt.keras.Part> by Keras's id
---@field warned table<string, true>
---@field names table<string, true> those taken in the model

--- A translated layer or model.
---@class dpt.keras.Part
---@field layers table[] descriptions, to be applied in turn
---@field title string
---@field ranks table<integer, integer?> of its outputs
---@field outputs integer
---@field calls integer of layers in one pass
---@field has_modes boolean? whether it runs differently while training
---@field shapes any[]? of its inputs, if it says

---@type fun(entry: any, rank: integer?, scope: dpt.keras.Scope): dpt.keras.Part
local translate

---@param config dpt.keras.Config
---@param scope dpt.keras.Scope
local function check_dtype(config, scope)
   local dtype = config:raw "dtype" or "float32"
   local name = type(dtype) == "table" and type(dtype.config) == "table" and dtype.config.name
      or dtype
   if name == "mixed_float16" or name == "mixed_bfloat16" then
      if not scope.warned[name] and core.rank() == 0 then
         errors.warn("Keras's policy %s gives way to dptlua's dtype, which is f32 by default", name)
      end
      scope.warned[name] = true
   elseif name ~= "float32" and not (name == "uint8" and config.class == "InputLayer") then
      config:refuse_option("dtype", name)
   end
end

---@param what string
---@param given any
---@return integer[] shape with a batch of 1
local function input_shape(what, given)
   local shape = { 1 }
   for dim = 2, #options.check(what, given, "list") do
      local is_open = not given[dim] and dim < #given
      shape[dim] = is_open and OPEN_SIZE
         or options.check(what .. ": a size", given[dim] or nil, "count")
   end
   return shape
end

--- Adds a part's costs to those of the model that calls it.
---@param model dpt.keras.Part
---@param part dpt.keras.Part
local function count_in(model, part)
   model.calls, model.has_modes = model.calls + part.calls, model.has_modes or part.has_modes
   if model.calls > MAX_CALLS then
      errors.raise("%s is over the limit of %s layers a pass", model.title, format.count(MAX_CALLS))
   end
end

---@param config dpt.keras.Config
---@param model dpt.keras.Part
---@param rank integer?
---@param scope dpt.keras.Scope
local function translate_sequential(config, model, rank, scope)
   local data, by_name = { type = "Sequential", layers = {} }, {}
   local built_for = config:raw "build_input_shape"
   model.shapes = model.shapes
      or built_for and { input_shape(config.title .. ": build_input_shape", built_for) }
   model.layers, model.ranks = { data }, { rank or model.shapes and #model.shapes[1] }
   for index, entry in ipairs(config:take("layers", "list")) do
      local name = type(entry) == "table" and type(entry.config) == "table" and entry.config.name
      local part = by_name[name] or translate(entry, model.ranks[1], scope)
      by_name[name or index], model.ranks, model.outputs = part, part.ranks, part.outputs
      model.shapes = index == 1 and part.shapes or model.shapes
      table.move(part.layers, 1, #part.layers, #data.layers + 1, data.layers)
      count_in(model, part)
   end
end

--- The tensors of a functional model by their keys: what the Graph calls each, and its rank.
---@alias dpt.keras.Tensors table<string, { name: string, rank: integer? }>

---@param tensors dpt.keras.Tensors
---@param references dpt.keras.Reference[]
---@return string[] names
---@return table<integer, integer?> ranks
---@return integer? highest
local function look_up(tensors, references)
   local names, ranks, highest = {}, {}, nil
   for index, reference in ipairs(references) do
      local tensor = tensors[wiring.key(reference.layer, reference.node, reference.tensor)]
      if not tensor then
         local text = "the model uses output %d of call %d of %s, and there is none"
         errors.raise(text, reference.tensor, reference.node, Config.show(reference.layer))
      end
      names[index], ranks[index] = tensor.name, tensor.rank
      highest = tensor.rank and math.max(highest or 0, tensor.rank) or highest
   end
   return names, ranks, highest
end

--- Adds the steps of one call to a Graph, and its results to `tensors`.
---@param data table
---@param tensors dpt.keras.Tensors
---@param call dpt.keras.Call|{ name: string }
---@param part dpt.keras.Part
local function add_call(data, tensors, call, part)
   local from, ranks = look_up(tensors, call.from)
   if call.is_inference and part.has_modes then
      local text = "%s: dptlua supports a call with training = false only where there is no "
         .. "dropout and batch normalization is frozen"
      errors.raise(text, part.title)
   end
   -- Unlike the layers of the same names, operations line shapes up from the right.
   for _, rank in pairs(tostring(call.entry.module):find "%.ops%." and ranks or {}) do
      if rank ~= ranks[1] then
         errors.raise("%s: dptlua supports it only on tensors of one rank", part.title)
      end
   end
   local results = {}
   for index = 1, part.outputs do
      results[index] = wiring.key(call.name, call.node, index - 1)
      local name = part.layers[1] and results[index] or from[1]
      tensors[results[index]] = { name = name, rank = part.ranks[index] }
   end
   for index, layer in ipairs(part.layers) do
      table.insert(data.layers, layer)
      table.insert(data.steps, { from = index == 1 and from or results, as = results })
   end
end

---@param config dpt.keras.Config
---@param model dpt.keras.Part
---@param scope dpt.keras.Scope
local function translate_functional(config, model, _, scope)
   local wires, tensors, parts = wiring.read(config), {}, {}
   local data = { type = "Graph", layers = {}, steps = {}, inputs = {} }
   model.layers, model.shapes = { data }, {}
   for index, input in ipairs(wires.inputs) do
      local entry, key = wires.entries[input.layer], wiring.key(input.layer, 0)
      local part = entry and entry.class_name == "InputLayer" and translate(entry, nil, scope)
      if not part or not part.shapes then
         config:refuse("its input %s is not an InputLayer with a shape", Config.show(input.layer))
      end
      ---@cast part dpt.keras.Part
      data.inputs[index], model.shapes[index] = key, part.shapes[1]
      tensors[key] = { name = key, rank = part.ranks[1] }
   end
   for _, call in ipairs(wires.calls) do
      local rank = select(3, look_up(tensors, call.from))
      parts[call.name] = parts[call.name] or translate(call.entry, rank, scope)
      add_call(data, tensors, call, parts[call.name])
      count_in(model, parts[call.name])
   end
   data.outputs, model.ranks = look_up(tensors, wires.outputs)
   model.outputs = #data.outputs
end

local MODELS = {
   Sequential = translate_sequential,
   Functional = translate_functional,
   Model = translate_functional,
}

--- A user's class may have the name of one of Keras's.
---@param entry table
---@return boolean
local function is_built_in(entry)
   local module = entry.module
   return module == nil
      or type(module) == "string" and ("_" .. module .. "."):find "[_.]keras%." ~= nil
end

--- Names the descriptions of a layer after it, as far as ours may be and are free.
---@param list table[]
---@param name string
---@param scope dpt.keras.Scope
local function give_names(list, name, scope)
   for index, data in ipairs(list) do
      local wanted = name:gsub("[/.%c]", "_")
      wanted = index > 1 and name ~= "" and wanted .. "_" .. data.type:lower() or wanted
      -- One that is a number could be taken for another layer's position.
      data.name = not (scope.names[wanted] or wanted:find "^%d*$") and wanted or nil
      scope.names[wanted] = true
   end
end

---@param entry table
---@param config dpt.keras.Config
---@param rank integer?
---@param scope dpt.keras.Scope
---@return dpt.keras.Part
local function translate_anew(entry, config, rank, scope)
   local part = { title = config.title, layers = {}, outputs = 1, calls = 1 }
   local is_frozen = not config:take("trainable", "boolean", true) or scope.is_frozen
   local shape = config:raw "batch_shape" or config:raw "batch_input_shape"
   part.shapes = shape and { input_shape(config.title .. ": the input's shape", shape) }
   rank = rank or part.shapes and #part.shapes[1]
   check_dtype(config, scope)
   if MODELS[config.class] then
      local inner = setmetatable({ is_frozen = is_frozen, names = {} }, { __index = scope })
      MODELS[config.class](config, part, rank, inner)
   else
      local place = { rank = rank, has_weights = scope.has_weights }
      part.layers = config.class == "InputLayer" and {} or layers[config.class](config, place)
      part.ranks = { place.rank }
      part.has_modes = entry.class_name == "Dropout"
         or entry.class_name == "BatchNormalization" and not is_frozen
      for _, data in ipairs(part.layers) do
         data.frozen = is_frozen or nil
      end
   end
   give_names(part.layers, config:take("name", "string", ""), scope)
   config:finish()
   return part
end

function translate(entry, rank, scope)
   local config = Config.of("Keras layer", entry)
   local is_known = layers[config.class] or MODELS[config.class] or config.class == "InputLayer"
   if not is_known or not is_built_in(entry) then
      config:refuse(
         "dptlua has no such layer%s",
         is_known and ", which is a class of its user's" or ""
      )
   end
   local id = entry.shared_object_id or entry
   scope.shared[id] = scope.shared[id] or translate_anew(entry, config, rank, scope)
   return scope.shared[id]
end

---@param entry any the decoded JSON
---@param has_weights boolean whether a file's weights will be loaded
---@return table description
---@return table? shape of the input, or a list of those, if the model says
return function(entry, has_weights)
   if type(entry) ~= "table" or not entry.class_name then
      errors.raise 'the JSON is not a Keras architecture, which has a "class_name"'
   elseif tostring(entry.keras_version):find "^[01]%." then
      errors.raise "dptlua reads Keras 2 and 3, not Keras 1; save the model again with a later one"
   elseif not MODELS[entry.class_name] then
      local text = "dptlua reads Sequential and functional models, and %s is neither"
      errors.raise(text, Config.show(entry.class_name))
   end
   local scope = { has_weights = has_weights, shared = {}, warned = {}, names = {} }
   local model = translate(entry, nil, scope)
   local shapes = model.shapes
   local built_for = type(entry.build_config) == "table" and entry.build_config.input_shape
   shapes = shapes or built_for and { input_shape("build_config", built_for) } or nil
   return model.layers[1], shapes and (#shapes == 1 and shapes[1] or shapes) or nil
end
