--- A container whose layers may take any earlier results. Like the others, it fuses batch norm with
--- the ReLU after it, and frees what no script can have seen as soon as it has been used.
local containers = require "dptlua.nn.containers"
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local folding = require "dptlua.nn.folding"
local layer = require "dptlua.nn.layer"
local module = require "dptlua.nn.module"
local options = require "dptlua.options"

--- Names are resolved once, to numbered slots that are each written once.
---@class dpt.GraphPlan
---@field inputs integer[]
---@field outputs integer[]
---@field steps { from: integer[], to: integer[] }[]
---@field reads table<integer, integer> how often each slot is read; being an output counts

---@type table<table, dpt.GraphPlan>
local plans = setmetatable({}, { __mode = "k" })

---@type dpt.OptionKind
local NAMES = {
   "a name, or a list of names",
   function(value)
      return type(value) == "string" or options.are_names(value)
   end,
}

local RULES = { inputs = { NAMES, "input" }, outputs = { NAMES }, name = { module.NAME } }
local STEP_RULES = {
   layer = { module.LAYER, required = true, positional = true },
   from = { NAMES },
   as = { NAMES },
}

---@param names string|string[]
---@return string[]
local function listed(names)
   return type(names) == "table" and names or { names }
end

---@param graph dpt.Graph
---@return dpt.GraphPlan
local function make_plan(graph)
   local plan, slot_of = { steps = {}, reads = {} }, {}
   local function define(what, names)
      local slots, first = {}, #plan.reads + 1
      for index, name in ipairs(listed(names)) do
         if (slot_of[name] or 0) >= first then
            errors.raise('nn.Graph: %s has "%s" twice', what, name)
         end
         slots[index] = #plan.reads + 1
         slot_of[name], plan.reads[slots[index]] = slots[index], 0
      end
      return slots
   end
   local function read(what, names, otherwise)
      local slots = names and {} or otherwise
      for index, name in ipairs(listed(names or {})) do
         slots[index] = slot_of[name]
         if not slots[index] then
            local hint = core.hint(name, options.sorted_keys(slot_of))
            errors.raise('nn.Graph: nothing before %s is named "%s"; %s', what, name, hint)
         end
      end
      for _, slot in ipairs(slots) do
         plan.reads[slot] = plan.reads[slot] + 1
      end
      return slots
   end
   plan.inputs = define("inputs", graph.settings.inputs)
   local latest = plan.inputs
   for index, step in ipairs(graph.settings.steps) do
      local from = read("entry " .. index, step.from, latest)
      latest = define("entry " .. index, step.as or graph[index].name or tostring(index))
      plan.steps[index] = { from = from, to = latest }
   end
   plan.outputs = read("the outputs", graph.settings.outputs, latest)
   return plan
end

---@class dpt.Graph: dpt.Layer
---@field [integer] dpt.Module the layer of each step
local Graph = module.class("Graph", function(given)
   local entries, named, count = layer.split_argument("nn.Graph", given)
   local settings = options.read("nn.Graph", named, RULES)
   local graph = { name = settings.name, settings = settings }
   settings.name, settings.steps = nil, {}
   for index = 1, count do
      local entry = entries[index]
      entry = (module.is_layer(entry) or type(entry) ~= "table") and { entry } or entry
      local step = options.read("nn.Graph: entry " .. index, entry, STEP_RULES)
      graph[index], settings.steps[index] = step.layer, { from = step.from, as = step.as }
   end
   plans[graph] = make_plan(graph)
   return graph
end)

--- One pass. `private` has the number of reads to come of each tensor that may then be freed.
---@alias dpt.GraphPass { plan: dpt.GraphPlan, values: any[], private: table<any, integer|false> }

--- One value as it is, and several as a list.
---@param pass dpt.GraphPass
---@param slots integer[]
---@return any
local function gather(pass, slots)
   local list = {}
   for index, slot in ipairs(slots) do
      list[index] = pass.values[slot]
   end
   return #slots == 1 and list[1] or list
end

---@param pass dpt.GraphPass
---@param slots integer[]
---@param value any
---@param what string
---@param is_private boolean
local function scatter(pass, slots, value, what, is_private)
   if value == nil or #slots > 1 and (type(value) ~= "table" or #value ~= #slots) then
      local wanted = #slots > 1 and ("a list of %d tensors"):format(#slots) or "a tensor"
      errors.raise("%s must be %s, not %s", what, wanted, core.describe(value))
   end
   for index, slot in ipairs(slots) do
      local own = #slots > 1 and value[index] or value
      -- An empty container hands back the tensor that it was given, which is then known already.
      local reads = pass.private[own]
      pass.values[slot] = own
      pass.private[own] = is_private and reads ~= false and (reads or 0) + pass.plan.reads[slot]
   end
end

---@param pass dpt.GraphPass
---@param child dpt.Module
---@param from integer[]
---@param to integer[]
---@param ... any
local function advance(pass, child, from, to, ...)
   local output = child(gather(pass, from), ...)
   -- Tensors inside a value that is a list are not followed, so nothing near one is freed.
   local is_private = containers.is_sealed(child, Graph.forward)
      and (#to > 1 or core.is_tensor(output))
   for _, slot in ipairs(from) do
      is_private = is_private and core.is_tensor(pass.values[slot])
   end
   scatter(pass, to, output, "the result of " .. child.type, is_private)
   for _, slot in ipairs(from) do
      local value = pass.values[slot]
      pass.private[value] = is_private and pass.private[value] and pass.private[value] - 1
      if pass.private[value] == 0 then
         folding.forget(value)
         core.release(value)
      end
   end
end

---@param graph dpt.Graph
---@param index integer
---@return boolean
local function takes_next_relu(graph, index)
   local plan = plans[graph]
   if containers.built_in_type(graph[index]) ~= "BatchNorm" or module.is_observed() then
      return false
   end
   local slot = plan.steps[index].to[1]
   return containers.built_in_type(graph[index + 1]) == "ReLU"
      and plan.steps[index + 1].from[1] == slot
      and #plan.steps[index + 1].from == 1
      and plan.reads[slot] == 1
end

---@param x any
---@param extra nil
---@return any
function Graph:forward(x, extra)
   local plan = plans[self]
   if extra ~= nil then
      errors.raise "Graph takes one argument; put several inputs in a list"
   elseif #self ~= #plan.steps then
      errors.raise "a Graph's layers may be replaced, but none can be added or removed"
   end
   local pass, index = { plan = plan, values = {}, private = {} }, 1
   scatter(pass, plan.inputs, x, "the input", false)
   while index <= #plan.steps do
      local step = plan.steps[index]
      if takes_next_relu(self, index) then
         advance(pass, self[index], step.from, plan.steps[index + 1].to, true)
         index = index + 2
      else
         advance(pass, self[index], step.from, step.to)
         index = index + 1
      end
   end
   return gather(pass, plan.outputs)
end

return Graph
