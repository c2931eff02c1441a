--- The history file of a run under a strategy: each process's epochs, as a list for each figure.
local options = require "dptlua.options"

local history = {}

local VERSION = 1

--- As mpi_learn's files have them.
local SHORT_NAMES = { accuracy = "acc", val_accuracy = "val_acc" }

---@param records table<string, number>[]
---@return table<string, any>
local function columns_of(records)
   local names, columns = {}, {}
   for _, record in ipairs(records) do
      options.merge(names, record)
   end
   for _, name in ipairs(options.sorted_keys(names)) do
      local column = {}
      for index, record in ipairs(records) do
         column[index] = record[name] or (0 / 0) -- null, in JSON
      end
      columns[SHORT_NAMES[name] or name] = column
   end
   return columns
end

---@param layout dpt.Layout
---@param rank integer
---@return string
local function role_of(layout, rank)
   return rank >= layout.masters and "worker" or rank == 0 and "root" or "master"
end

---@param run dpt.Run rank 0's
---@param job dpt.StrategyJob
---@param records table<string, number>[][] of each rank in turn
---@param more table<string, any> for the top level
function history.write(run, job, records, more)
   local by_rank = {}
   for index, own in ipairs(records) do
      local columns, rank = columns_of(own), index - 1
      columns.role, columns.worker = role_of(job.layout, rank), job.layout:worker_of(rank)
      by_rank[tostring(rank)] = columns
   end
   more.format_version, more.args, more.history = VERSION, run.settings, by_rank
   if run.files then
      run.files:write_json(job.strategy.settings.history --[[@as string]], more)
   end
end

return history
