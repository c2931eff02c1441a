--- A run's callbacks: checking them, calling them, and their part of a checkpoint.
local callbacks = require "dptlua.callbacks"
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local options = require "dptlua.options"
local state = require "dptlua.checkpoint.state"

---@class dpt.Callback
---@field name? string finds its state in a checkpoint
---@field state? table saved in checkpoints, and filled in place when a run resumes
---@field on_train_begin? fun(run: dpt.Run)
---@field on_epoch_begin? fun(run: dpt.Run, epoch: integer)
---@field on_step_end? fun(run: dpt.Run, step: integer)
---@field on_log? fun(run: dpt.Run, record: table<string, number>)
---@field on_validation_begin? fun(run: dpt.Run)
---@field on_validation_end? fun(run: dpt.Run, results: table<string, number>)
---@field on_epoch_end? fun(run: dpt.Run, metrics: table<string, number>)
---@field on_train_end? fun(run: dpt.Run, summary: table<string, number>)

local EVENTS = {
   "on_train_begin",
   "on_epoch_begin",
   "on_step_end",
   "on_log",
   "on_validation_begin",
   "on_validation_end",
   "on_epoch_end",
   "on_train_end",
}

---@class dpt.Hooks
---@field private list dpt.Callback[]
---@field private by_key table<string, dpt.Callback>
local Hooks = {}
Hooks.__index = Hooks

---@param what string
---@param callback any
local function check(what, callback)
   local rules = { name = { "string" }, state = { "table" } }
   for _, event in ipairs(EVENTS) do
      rules[event] = { "function" }
   end
   options.read(what, options.check(what, callback, "table"), rules)
   -- So that what a checkpoint cannot hold is found before an epoch has been spent.
   state.encode(callback.state or {})
end

--- A Checkpoint callback is added if there is none. It comes last, to hear of the others' stops.
---@param given dpt.Callback[]
---@param has_checkpoints boolean
---@return dpt.Hooks
function Hooks.new(given, has_checkpoints)
   local list, savers = {}, {}
   for index, callback in ipairs(given) do
      check(("callbacks[%d]"):format(index), callback)
      table.insert(callback.name == "Checkpoint" and savers or list, callback)
   end
   if #savers > 1 then
      errors.raise "callbacks: give one Checkpoint; it takes epochs, steps and minutes together"
   end
   list[#list + 1] = has_checkpoints and (savers[1] or callbacks.Checkpoint()) or nil
   local by_key, counts = {}, {}
   for _, callback in ipairs(list) do
      local name = callback.name or "callback"
      if callback.state then
         counts[name] = (counts[name] or 0) + 1
         by_key[("%s %d"):format(name, counts[name])] = callback
      end
   end
   return setmetatable({ list = list, by_key = by_key }, Hooks)
end

---@param event string
---@param ... any
function Hooks:call(event, ...)
   for _, callback in ipairs(self.list) do
      if callback[event] then
         callback[event](...)
      end
   end
end

---@param record table<string, any>
local function make_numbers(record)
   for name, value in pairs(record) do
      if type(name) ~= "string" then
         errors.raise("an epoch's record takes numbers by name, not by %s", core.describe(name))
      elseif core.is_tensor(value) and value:numel() == 1 then
         record[name] = value:item()
      elseif type(value) ~= "number" then
         errors.raise('an epoch\'s "%s" must be a number, not %s', name, core.describe(value))
      end
   end
end

--- Calls each `on_epoch_end`. What one adds to the record is a number by the time the next sees it.
---@param run dpt.Run
---@param record table<string, any>
function Hooks:end_epoch(run, record)
   for _, callback in ipairs(self.list) do
      if callback.on_epoch_end then
         callback.on_epoch_end(run, record)
         make_numbers(record)
      end
   end
end

---@return table<string, table>
function Hooks:states()
   local states = {}
   for key, callback in pairs(self.by_key) do
      states[key] = callback.state
   end
   return states
end

--- In place, so that the script's own references to tables and tensors stay good.
---@param into table
---@param saved table
local function fill(into, saved)
   for key in pairs(into) do
      if saved[key] == nil then
         into[key] = nil
      end
   end
   for key, value in pairs(saved) do
      local old = into[key]
      if type(old) == "table" and type(value) == "table" then
         fill(old, value)
      elseif core.is_tensor(old) and core.describe(old) == core.describe(value) then
         old:assign(value)
      else
         into[key] = value
      end
   end
end

---@param states table<string, table>
function Hooks:restore(states)
   for key, callback in pairs(self.by_key) do
      if states[key] then
         fill(callback.state, states[key])
      end
   end
end

return Hooks
