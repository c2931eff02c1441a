--- What a process uses of its machine, epoch by epoch.
local core = require "dptlua.core"

local MEGABYTE, SECONDS_BETWEEN_SAMPLES = 1 << 20, 0.1

---@class dpt.Usage
---@field private began number
---@field private processor_seconds number by then, in all threads
---@field private sampled number when the card last was
---@field private samples integer
---@field private busy number the sum of their percentages
---@field private card_bytes number the most among them
local Usage = {}
Usage.__index = Usage

---@private
function Usage:restart()
   self.began, self.processor_seconds = core.clock(), os.clock()
   self.sampled, self.samples, self.busy, self.card_bytes = -math.huge, 0, 0, 0
end

---@return dpt.Usage
function Usage.new()
   local usage = setmetatable({}, Usage)
   usage:restart()
   return usage
end

--- NVML tells only of the last moments, so call this often.
function Usage:sample()
   if core.clock() - self.sampled >= SECONDS_BETWEEN_SAMPLES then
      self.sampled = core.clock()
      local busy, bytes = core.card_usage()
      if busy then
         self.samples, self.busy = self.samples + 1, self.busy + busy
         self.card_bytes = math.max(self.card_bytes, bytes)
      end
   end
end

--- Adds the figures since the last call to a record.
---@param record table<string, number>
---@return table<string, number> record
function Usage:fill(record)
   self:sample()
   record.cpu_percent = 100 * (os.clock() - self.processor_seconds) / (core.clock() - self.began)
   record.resident_mb = core.memory().resident / MEGABYTE
   if self.samples > 0 then
      record.gpu_percent, record.gpu_mb = self.busy / self.samples, self.card_bytes / MEGABYTE
   end
   self:restart()
   return record
end

--- Adds the figures to each epoch of a run.
---@return dpt.Callback
function Usage.callback()
   local usage
   return {
      on_epoch_begin = function()
         usage = Usage.new()
      end,
      on_step_end = function()
         usage = usage or Usage.new()
         usage:sample()
      end,
      on_epoch_end = function(_, record)
         (usage or Usage.new()):fill(record)
      end,
   }
end

return Usage
