--- Means over samples and ranks. Values wait on their device until they are collected, so that a
--- step never has to.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local options = require "dptlua.options"

---@class dpt.Reading one batch's values
---@field record table<string, number> filled in when collected
---@field values table<string, any> tensors, until they are fetched as numbers
---@field count integer samples on this rank
---@field total integer samples on all

---@class dpt.Meter
---@field private what string
---@field private waiting dpt.Reading[]
---@field private sums table<string, number>
---@field private samples table<string, integer>
local Meter = {}
Meter.__index = Meter

---@param what string names it in errors
---@return dpt.Meter
function Meter.new(what)
   return setmetatable({ what = what, waiting = {}, sums = {}, samples = {} }, Meter)
end

--- Starts on the batch in hand. `record` will get the global means of the batches that share it.
---@param record table
---@param samples integer? of a batch that other ranks have worked on, and this one reports whole
function Meter:begin_batch(record, samples)
   local count, total = core.share()
   count, total = samples or count, samples or total
   self.waiting[#self.waiting + 1] = { record = record, values = {}, count = count, total = total }
end

--- Notes a mean over this rank's share of the batch.
---@param name string
---@param value any a number, or a tensor with one element
function Meter:add(name, value)
   if core.is_tensor(value) and value:numel() == 1 then
      -- From a card, a copy, which holds no tape and which later changes do not reach.
      value = value:device() == "cpu" and value:item() or value:detach():to("f32"):reshape { 1 } * 1
   elseif type(value) ~= "number" then
      local text = '%s: "%s" must be a number or a tensor with one element, not %s'
      errors.raise(text, self.what, name, core.describe(value))
   end
   self.waiting[#self.waiting].values[name] = value
end

--- Replaces the tensors among the values by numbers, with one read from the device.
---@param readings dpt.Reading[]
local function fetch(readings)
   local tensors, places = {}, {}
   for _, reading in ipairs(readings) do
      for name, value in pairs(reading.values) do
         if core.is_tensor(value) then
            tensors[#tensors + 1], places[#places + 1] = value, { reading.values, name }
         end
      end
   end
   for index, number in ipairs(#tensors > 0 and core.ops.concat(tensors):totable() or {}) do
      places[index][1][places[index][2]] = number
      core.release(tensors[index])
   end
end

local F32_ROUNDING = 2 ^ -24

--- The sum behind a mean. One that is whole but for f32's rounding is made so, which keeps an
--- accuracy exactly the same however the samples are shared out.
---@param mean number
---@param count integer
---@return number
local function sum_behind(mean, count)
   if count == 0 then
      return 0
   end
   local sum = mean * count
   local whole = (sum + 0.5) // 1
   return math.abs(sum - whole) <= F32_ROUNDING * math.abs(sum) and whole or sum
end

--- Collective. Fills in the records that are waiting, and returns them in order.
---@param skips_nan boolean? values that are not finite stay out of the means
---@return table[] records
function Meter:collect(skips_nan)
   local readings, sums, names, is_named = self.waiting, {}, {}, {}
   self.waiting = {}
   fetch(readings)
   for index, reading in ipairs(readings) do
      names[index] = options.sorted_keys(reading.values)
      for _, name in ipairs(names[index]) do
         sums[#sums + 1], is_named[name] = sum_behind(reading.values[name], reading.count), true
      end
   end
   local listed = table.concat(options.sorted_keys(is_named), ", ")
   core.sum_numbers(("%s of {%s}"):format(self.what, listed), sums)
   local records, position, totals = {}, 0, {}
   for index, reading in ipairs(readings) do
      local record = reading.record
      if #names[index] > 0 and records[#records] ~= record then
         records[#records + 1], totals = record, {}
      end
      for _, name in ipairs(names[index]) do
         position = position + 1
         local before = totals[name] or 0
         totals[name] = before + reading.total
         record[name] = ((record[name] or 0) * before + sums[position]) / totals[name]
         if not skips_nan or options.is_finite(sums[position]) then
            self.sums[name] = (self.sums[name] or 0) + sums[position]
            self.samples[name] = (self.samples[name] or 0) + reading.total
         end
      end
   end
   return records
end

--- What has been collected, as plain data.
---@return table
function Meter:save()
   return { sums = self.sums, samples = self.samples }
end

---@param saved table
function Meter:restore(saved)
   self.sums, self.samples = saved.sums, saved.samples
end

--- Over all that has been collected.
---@return table<string, number>
function Meter:means()
   local means = {}
   for name, sum in pairs(self.sums) do
      means[name] = sum / self.samples[name]
   end
   return means
end

return Meter
