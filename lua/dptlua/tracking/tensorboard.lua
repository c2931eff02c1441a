--- Writes an event file for TensorBoard, a new one each time that a run starts or resumes.
local core = require "dptlua.core"
local events = require "dptlua.tracking.events"
local files = require "dptlua.tracking.files"
local lfs = require "dptlua.filesystem"
local names = require "dptlua.tracking.names"

local FLUSH_SECONDS = 1
local RATE_SECONDS = 1

--- Steps are read back from the device several at a time. Those that come closer together than this
--- came in one such burst, and only the last of them has just ended.
local BURST_SECONDS = 1e-3

---@class dpt.TensorBoard
---@field private path string
---@field private file file*
---@field private clock_origin number the date at which `core.clock` read 0
---@field private flushed_at number
---@field private rate_from { step: integer, time: number }
---@field private latest { step: integer, time: number }
local TensorBoard = {}
TensorBoard.__index = TensorBoard

--- TensorBoard reads files in the order of their names, so the new one must sort last even if the
--- last began in the same second, or on a host whose clock is ahead.
---@param folder string
---@return string
local function new_path(folder)
   local stamp = os.time()
   for name in lfs.dir(folder) do
      local earlier = math.tointeger(tonumber(name:match "^events%.out%.tfevents%.(%d+)" or ""))
      stamp = math.max(stamp, (earlier or 0) + 1)
   end
   return ("%s/events.out.tfevents.%010d.dptlua"):format(folder, stamp)
end

---@param run dpt.TrackedRun
---@return dpt.TensorBoard
function TensorBoard.open(run)
   local date, now, step = os.time(), core.clock(), run.resumed_step or 0
   local opening = events.version(date)
      .. events.start(date, run.resumed_step and step + 1 or 0)
      .. events.hyperparameters(date, names.of_settings(run.config))
   local path = new_path(run.folder)
   local self = setmetatable({
      path = path,
      file = files.create(path),
      clock_origin = date - now,
      rate_from = { step = step, time = now },
      latest = { step = step, time = now },
   }, TensorBoard)
   files.check(path, self.file:write(opening))
   self:flush()
   return self
end

---@private
function TensorBoard:flush()
   files.check(self.path, self.file:flush())
   self.flushed_at = core.clock()
end

---@param step integer
---@param values table<string, number>
function TensorBoard:scalars(step, values)
   local now = core.clock()
   files.check(self.path, self.file:write(events.scalars(self.clock_origin + now, step, values)))
   if now - self.flushed_at >= FLUSH_SECONDS then
      self:flush()
   end
end

--- Writes the steps a second since the last time that it did.
---@private
function TensorBoard:write_rate()
   local from, to = self.rate_from, self.latest
   if to.step > from.step and to.time > from.time then
      self:scalars(to.step, { ["global_step/sec"] = (to.step - from.step) / (to.time - from.time) })
   end
   from.step, from.time = to.step, to.time
end

---@param record dpt.Record
function TensorBoard:step(record)
   local now, latest, step = core.clock(), self.latest, record.step --[[@as integer]]
   if now - latest.time > BURST_SECONDS and latest.time - self.rate_from.time >= RATE_SECONDS then
      self:write_rate()
   end
   latest.step, latest.time = step, now
   self:scalars(step, names.of_step(record))
end

---@param record dpt.Record
function TensorBoard:epoch(record)
   self:write_rate()
   self:scalars(record.step --[[@as integer]], names.of_epoch(record))
   self:flush()
   self.rate_from.time = core.clock() -- leaves validation out
end

function TensorBoard:close()
   local _ <close> = self.file
   self:write_rate()
   self:flush()
end

return TensorBoard
