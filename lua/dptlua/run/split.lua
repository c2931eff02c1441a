--- Where the time of a run's steps goes: to data, to computing, or to communication.
local core = require "dptlua.core"
local scope = require "dptlua.scope"

--- Seconds. Waiting for a slower rank is communication.
---@alias dpt.Times { total: number, data: number, communication: number }

---@class dpt.Split
---@field times dpt.Times
---@field private since { clock: number, communication: number }?
local Split = {}
Split.__index = Split

---@return dpt.Split
function Split.new()
   return setmetatable({ times = { total = 0, data = 0, communication = 0 } }, Split)
end

---@param is_running boolean
---@return boolean was_running
function Split:set_running(is_running)
   local times, since = self.times, self.since
   local now = { clock = core.clock(), communication = core.communication_seconds() }
   if since then
      times.total = times.total + now.clock - since.clock
      times.communication = times.communication + now.communication - since.communication
   end
   self.since = is_running and now or nil
   return since ~= nil
end

--- Stops the clock until the result is closed.
---@return table
function Split:pause()
   return scope.switch(function(is_running)
      return self:set_running(is_running)
   end, false)
end

---@param seconds number
function Split:add_data(seconds)
   self.times.data = self.times.data + seconds
end

--- Collective.
---@return table<integer, dpt.Times> by rank
function Split:gather()
   local all = {}
   for _, name in ipairs { "total", "data", "communication" } do
      local gathered = core.gather_number("the verdict on speed", self.times[name])
      for position, seconds in ipairs(gathered) do
         all[position - 1] = all[position - 1] or {}
         all[position - 1][name] = seconds
      end
   end
   return all
end

--- Adds the figures to the summary, and returns them as a sentence. The slowest rank is the one
--- that spent the largest part of its time on its own work.
---@param by_rank table<integer, dpt.Times>
---@param summary table<string, number>
---@return string
function Split.judge(by_rank, summary)
   local total, data, communication, count, slowest, most = 0, 0, 0, 0, 0, -math.huge
   for rank, times in pairs(by_rank) do
      total, data = total + times.total, data + times.data
      communication, count = communication + times.communication, count + 1
      local busy = 1 - times.communication / math.max(times.total, 1e-9)
      if busy > most or busy == most and rank < slowest then
         slowest, most = rank, busy
      end
   end
   if total == 0 then
      return "No time was spent on steps"
   end
   summary.data_fraction, summary.communication_fraction = data / total, communication / total
   summary.compute_fraction = math.max(1 - (data + communication) / total, 0)
   summary.slowest_rank = slowest
   local text = ("Time in steps: %.0f%% data, %.0f%% compute, %.0f%% communication"):format(
      100 * summary.data_fraction,
      100 * summary.compute_fraction,
      100 * summary.communication_fraction
   )
   if count == 1 and slowest == 0 then
      return text
   end
   local host = core.host_of(slowest --[[@as integer]])
   return ("%s; the slowest is rank %d%s, which waited %.0f%% of the time"):format(
      text,
      slowest,
      host and " on " .. host or "",
      100 * (1 - most)
   )
end

return Split
