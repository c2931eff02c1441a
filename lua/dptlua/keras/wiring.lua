--- Which tensors each layer of a functional model is called on, and an order for the calls.
local Config = require "dptlua.keras.config"
local errors = require "dptlua.errors"
local options = require "dptlua.options"

local wiring = {}

--- The `tensor`th result of the `node`th call of a layer; both count from 0.
---@class dpt.keras.Reference
---@field layer string
---@field node integer
---@field tensor integer

---@class dpt.keras.Call
---@field entry table the layer
---@field node integer
---@field from dpt.keras.Reference[]
---@field is_inference boolean? the call says `training=False`, and Keras 2 will keep to that

---@param value any
---@return boolean
local function is_blank(value)
   for _, entry in pairs(type(value) == "table" and value or {}) do
      if not is_blank(entry) then
         return false
      end
   end
   return not value or type(value) == "table"
end

---@param what string
---@param keywords any
local function check_keywords(what, keywords)
   for key, value in pairs(type(keywords) == "table" and keywords or { arguments = keywords }) do
      if not is_blank(value) then
         local text = "%s: dptlua does not support a call with %s = %s"
         errors.raise(text, what, Config.show(key), Config.show(value))
      end
   end
end

--- Adds the references in any nesting of lists and objects. Objects go by sorted key, as in Keras.
---@param what string
---@param value any
---@param call { from: dpt.keras.Reference[], is_inference: boolean? }
local function collect(what, value, call)
   if type(value) == "table" and value.class_name == "__keras_tensor__" then
      value = type(value.config) == "table" and value.config.keras_history
   end
   local is_reference = type(value) == "table" and type(value[1]) == "string"
   if is_reference and math.type(value[2]) == "integer" and math.type(value[3]) == "integer" then
      check_keywords(what, value[4])
      call.is_inference = type(value[4]) == "table" and value[4].training == false
      table.insert(call.from, { layer = value[1], node = value[2], tensor = value[3] })
   elseif type(value) ~= "table" or is_reference then
      errors.raise("%s: %s is not the output of a layer", what, Config.show(value))
   else
      local by_text = {}
      for key, entry in pairs(value) do
         by_text[type(key) == "string" and key or ("%10s"):format(key)] = entry
      end
      for _, key in ipairs(options.sorted_keys(by_text)) do
         collect(what, by_text[key], call)
      end
   end
end

---@param what string
---@param value any
---@return dpt.keras.Reference[]
local function references(what, value)
   local found = { from = {} }
   collect(what, value, found)
   return found.from[1] and found.from or errors.raise("%s names no layer", what)
end

---@param entry table
---@param name string
---@param calls dpt.keras.Call[] is added to
---@return boolean? is_keras_3
local function read_calls(entry, name, calls)
   local what, is_keras_3 = "Keras layer " .. Config.show(name), nil
   local nodes = options.check(what .. ": inbound_nodes", entry.inbound_nodes, "list")
   for index, node in ipairs(nodes) do
      local call = { entry = entry, name = name, node = index - 1, from = {} }
      is_keras_3 = type(node) == "table" and node.args ~= nil
      if is_keras_3 then
         check_keywords(what, node.kwargs)
      end
      collect(what, is_keras_3 and node.args or node, call)
      calls[#calls + 1] = call.from[1] and call or errors.raise("%s is called on nothing", what)
   end
   return is_keras_3
end

--- A model inside another may count its own construction as its first call. Keras 2 then does so
--- everywhere, and Keras 3 only in the list of outputs, for functional models.
---@param model dpt.keras.Wiring
---@param is_keras_3 boolean?
local function count_calls_from_zero(model, is_keras_3)
   local all, lowest = table.move(model.outputs, 1, #model.outputs, 1, {}), {}
   for _, call in ipairs(is_keras_3 and {} or model.calls) do
      table.move(call.from, 1, #call.from, #all + 1, all)
   end
   for _, reference in ipairs(all) do
      lowest[reference.layer] = math.min(lowest[reference.layer] or 1, reference.node)
   end
   for _, reference in ipairs(all) do
      local class = (model.entries[reference.layer] or {}).class_name
      local is_model = class == "Functional" or class == "Model"
      if
         lowest[reference.layer] == 1 and (is_model or class == "Sequential" and not is_keras_3)
      then
         reference.node = reference.node - 1
      end
   end
end

--- The name of a call, or with `tensor` of one of its results.
---@param layer string
---@param node integer
---@param tensor integer?
---@return string
function wiring.key(layer, node, tensor)
   return ("%s:%d:%d"):format(layer, node, tensor or 0)
end

--- Each call as soon as its inputs are there. Layers then first run in the order in which Keras
--- lists them, which is also that of their weights.
---@param model dpt.keras.Wiring
---@return dpt.keras.Call[]
local function in_running_order(model)
   local order, is_done, waiting = {}, {}, {}
   for _, input in ipairs(model.inputs) do
      is_done[wiring.key(input.layer, 0)] = true
   end
   local function lacked_by(call)
      for _, reference in ipairs(call.from) do
         if not is_done[wiring.key(reference.layer, reference.node)] then
            return reference
         end
      end
   end
   for _, first in ipairs(model.calls) do
      local queue = { first }
      for _, call in ipairs(queue) do
         local lacked = lacked_by(call)
         local key = lacked and wiring.key(lacked.layer, lacked.node)
            or wiring.key(call.name, call.node)
         waiting[key] = waiting[key] or {}
         if lacked then
            table.insert(waiting[key], call)
         else
            order[#order + 1], is_done[key] = call, true
            table.move(waiting[key], 1, #waiting[key], #queue + 1, queue)
         end
      end
   end
   for _, call in ipairs(model.calls) do
      local lacked = lacked_by(call)
      if lacked then
         local text = "Keras layer %s takes an output of %s, which is missing or depends on it"
         errors.raise(text, Config.show(call.name), Config.show(lacked.layer))
      end
   end
   return order
end

---@class dpt.keras.Wiring
---@field entries table<string, table> the layers by name
---@field inputs dpt.keras.Reference[]
---@field outputs dpt.keras.Reference[]
---@field calls (dpt.keras.Call|{ name: string })[]

---@param config dpt.keras.Config of a functional model
---@return dpt.keras.Wiring
function wiring.read(config)
   local model, is_keras_3 = { entries = {}, calls = {} }, nil
   for _, entry in ipairs(config:take("layers", "list")) do
      local title = Config.of("Keras layer", entry).title
      local name = options.check(title .. ": name", entry.name or entry.config.name, "string")
      if model.entries[name] then
         config:refuse("two layers are named %s", Config.show(name))
      end
      model.entries[name] = entry
      is_keras_3 = entry.inbound_nodes and read_calls(entry, name, model.calls) or is_keras_3
   end
   model.inputs = references(config.title .. ": input_layers", config:raw "input_layers" or {})
   model.outputs = references(config.title .. ": output_layers", config:raw "output_layers" or {})
   count_calls_from_zero(model, is_keras_3)
   model.calls = in_running_order(model)
   return model
end

return wiring
