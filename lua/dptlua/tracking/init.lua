--- Passes a run's records to its trackers. One that fails is reported once and dropped, and neither
--- the others nor training notice. Only rank 0 has trackers.
local interactive = require "dptlua.interactive"

local tracking = {}

---@class dpt.TrackedRun
---@field folder string
---@field name string
---@field config table strings, numbers, booleans and tables of them
---@field ranks integer
---@field wandb { project: string, offline: boolean? }?
---@field resumed_step integer? the last step that a resumed run keeps
---@field warn fun(text: string)

---@alias dpt.Record table<string, number>

---@class dpt.RunResults
---@field summary table<string, any>
---@field history dpt.Record[]
---@field classes string[]?
---@field confusion integer[][]? counts, by true and then predicted class

--- A module has `open(run)`, whose result has those of the methods below that it needs.
--- W&B is last, so that all files are whole before `finish` waits for it.
local KINDS = {
   { title = "TensorBoard", module = "dptlua.tracking.tensorboard" },
   { title = "history.npz", module = "dptlua.tracking.history" },
   { title = "report.html", module = "dptlua.tracking.report" },
   { title = "W&B", module = "dptlua.tracking.wandb", option = "wandb" },
}

---@class dpt.Trackers
---@field private slots { title: string, tracker: table? }[]
---@field private warn fun(text: string)
local Trackers = {}
Trackers.__index = Trackers

---@param title string
---@param reason any
---@return string
local function warning(title, reason)
   return ("%s is no longer updated: %s"):format(title, reason)
end

---@private
---@param method string
---@param ... any
function Trackers:tell(method, ...)
   for _, slot in ipairs(self.slots) do
      local tracker = slot.tracker
      if tracker and tracker[method] then
         local is_done, reason = pcall(tracker[method], tracker, ...)
         if not is_done then
            interactive.pass_interruption(reason)
            slot.tracker = nil
            pcall(tracker.close, tracker)
            self.warn(warning(slot.title, reason))
         end
      end
   end
end

---@param record dpt.Record
function Trackers:step(record)
   self:tell("step", record)
end

--- Call it once the record is in metrics.jsonl.
---@param record dpt.Record
---@param history dpt.Record[] all epochs so far, with this one and those before a resume
function Trackers:epoch(record, history)
   self:tell("epoch", record, history)
end

---@param step integer
---@param values table<string, number> by the user's own tags
function Trackers:scalars(step, values)
   self:tell("scalars", step, values)
end

--- The one call that may wait, for W&B and for a limited time.
---@param results dpt.RunResults
function Trackers:finish(results)
   self:tell("finish", results)
   self:close()
end

--- Later calls of any method do nothing.
function Trackers:close()
   self:tell "close"
   self.slots = {}
end

---@param run dpt.TrackedRun
---@return dpt.Trackers
function tracking.open(run)
   local slots = {}
   for _, kind in ipairs(KINDS) do
      if not kind.option or run[kind.option] then
         local is_open, result = pcall(require(kind.module).open, run)
         if is_open then
            slots[#slots + 1] = { title = kind.title, tracker = result }
         else
            interactive.pass_interruption(result)
            run.warn(warning(kind.title, result))
         end
      end
   end
   return setmetatable({ slots = slots, warn = run.warn }, Trackers)
end

return tracking
