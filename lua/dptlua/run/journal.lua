--- All that rank 0 records of a run: its log, its metrics, and the trackers that draw on them.
local json = require "dptlua.json"
local store = require "dptlua.checkpoint.store"
local tracking = require "dptlua.tracking"

---@class dpt.Journal
---@field folder dpt.RunFolder
---@field private metrics dpt.LineFile
---@field private log dpt.LineFile
---@field private trackers table
---@field private track_steps integer
local Journal = {}
Journal.__index = Journal

--- The lines of metrics.jsonl that a checkpoint has seen. Those after it will be written again.
---@param run dpt.Run
---@return fun(line: string): boolean
local function lines_up_to(run)
   local step, epochs = run:step(), #run.history
   return function(line)
      if line:find '[{,]"epoch_seconds":' then
         return (tonumber(line:match '[{,]"epoch":(%d+)') or math.huge) <= epochs
      end
      return (tonumber(line:match '[{,]"step":(%d+)') or math.huge) <= step
   end
end

--- Starts the files afresh, or for a resumed run goes on with them.
---@param run dpt.Run
---@param folder dpt.RunFolder
---@return dpt.Journal
function Journal.open(run, folder)
   local settings, self = run.settings, setmetatable({ folder = folder }, Journal)
   self.track_steps = settings.track_steps or 1
   store.sweep(folder.path)
   store.sweep(folder.path .. "/checkpoints")
   if run.resumed_from then
      folder:filter_lines("metrics.jsonl", lines_up_to(run))
   end
   self.metrics = folder:open_lines("metrics.jsonl", run.resumed_from ~= nil)
   self.log = folder:open_lines("out.log", true)
   run.console:copy_to(self.log)
   folder:write_json("config.json", settings)
   self.trackers = tracking.open {
      folder = folder.path,
      name = settings.name or folder.path:match "([^/]*)/*$",
      config = json.decode(json.encode(settings)),
      ranks = run.ranks,
      wandb = (settings.wandb or settings.wandb_offline)
            and { project = settings.wandb or "dptlua", offline = settings.wandb_offline }
         or nil,
      resumed_step = run.resumed_from and run:step(),
      warn = function(text)
         run.console:warn(text)
      end,
   }
   return self
end

---@return string
function Journal:checkpoint_folder()
   return self.folder:make_folder "checkpoints"
end

---@param record table
function Journal:add_step(record)
   self.metrics:add(json.encode(record))
   if record.step % self.track_steps == 0 then
      self.trackers:step(record)
   end
end

---@param record table
---@param history table[]
function Journal:add_epoch(record, history)
   self.metrics:add(json.encode(record))
   self.trackers:epoch(record, history)
end

---@param step integer
---@param values table<string, number>
function Journal:add_scalars(step, values)
   self.trackers:scalars(step, values)
end

---@param run dpt.Run
---@param summary table
function Journal:finish(run, summary)
   self.folder:write_json("summary.json", summary)
   self.trackers:finish {
      summary = summary,
      history = run.history,
      classes = run.facts.classes,
      confusion = run.confusion,
   }
end

function Journal:close()
   self.trackers:close()
end

return Journal
