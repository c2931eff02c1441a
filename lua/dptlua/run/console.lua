--- What a run prints: a bar on a terminal, and a plain line now and then anywhere else.
local core = require "dptlua.core"
local format = require "dptlua.format"
local options = require "dptlua.options"

local SECONDS_BETWEEN_LINES = 10
local MIN_BAR, MAX_BAR = 5, 30

---@class dpt.Console
---@field private is_silent boolean
---@field private speaks boolean this rank speaks for the job
---@field private has_bar boolean?
---@field private next_line_at number
---@field private log dpt.LineFile?
---@field private unlogged string[] lines from before there was a log
local Console = {}
Console.__index = Console

---@param is_quiet boolean? only warnings are printed
---@param speaks boolean
---@return dpt.Console
function Console.new(is_quiet, speaks)
   local fields = { is_silent = is_quiet or not speaks, speaks = speaks }
   fields.next_line_at, fields.unlogged = 0, {}
   return setmetatable(fields, Console)
end

--- The log gets every line, those so far too, even from a quiet run.
---@param log dpt.LineFile
function Console:copy_to(log)
   self.log = log
   log:add(table.concat(self.unlogged, "\n"))
end

---@private
---@param text string
function Console:record(text)
   local stamped = os.date "%Y-%m-%d %H:%M:%S " .. text
   if self.log then
      self.log:add(stamped)
   elseif self.speaks then
      table.insert(self.unlogged, stamped)
   end
end

--- As "loss 0.4321  accuracy 0.8512", with the loss first.
---@param values table<string, number>
---@param left_out table<string, any>?
---@return string
function Console.metrics(values, left_out)
   local parts = {}
   for _, name in ipairs(options.sorted_keys(values)) do
      local value = values[name]
      local is_plain = value == 0 or math.abs(value) >= 1e-2 and math.abs(value) < 1e5
      local text = (is_plain and "%s %.4f" or "%s %.3g"):format(name, value)
      if not (left_out and left_out[name]) then
         table.insert(parts, (name == "loss" or name == "val_loss") and 1 or #parts + 1, text)
      end
   end
   return table.concat(parts, "  ")
end

--- Takes the bar off the screen, so that other output starts on a clean line.
function Console:clear()
   if self.has_bar then
      self.has_bar = false
      io.stdout:write("\r\27[K"):flush()
   end
end

---@param text string as for `string.format`
---@param ... any
function Console:line(text, ...)
   text = text:format(...)
   if not self.is_silent then
      self:clear()
      io.stdout:write(text, "\n")
      io.stdout:flush()
   end
   self:record(text)
end

---@param text string
function Console:warn(text)
   if self.speaks then
      self:clear()
      io.stderr:write("Warning: ", text, "\n")
      self:record("Warning: " .. text)
   end
end

---@param failure any the error that ends the run, if one does
function Console:close(failure)
   self:clear()
   if failure ~= nil then
      -- The failure may be a full disk, and must not be hidden by a second one.
      pcall(self.record, self, "Failed: " .. tostring(failure))
   end
   self.log = nil
end

---@class dpt.Progress
---@field title string
---@field done integer
---@field total integer
---@field metrics table<string, number>
---@field throughput dpt.Throughput

---@param progress dpt.Progress
function Console:progress(progress)
   if self.is_silent then
      return
   end
   local head = ("%s  %d/%d"):format(progress.title, progress.done, progress.total)
   local left = (progress.total - progress.done) * progress.throughput:seconds_per_step()
   local tail = ("%s img/s  %s left  %s"):format(
      format.rate(progress.throughput:overall()),
      format.duration(left),
      Console.metrics(progress.metrics)
   )
   local width = core.terminal_width()
   if width > 0 then
      local length = math.min(width - #head - #tail - #" [] " - 1, MAX_BAR)
      local filled = length * progress.done // math.max(progress.total, 1)
      local bar = (" [%s%s] "):format(("="):rep(filled), (" "):rep(length - filled))
      local text = head .. (length >= MIN_BAR and bar or "  ") .. tail
      self.has_bar = true
      io.stdout:write("\r", text:sub(1, width - 1), "\27[K")
      io.stdout:flush()
   elseif core.clock() >= self.next_line_at and progress.done < progress.total then
      self.next_line_at = core.clock() + SECONDS_BETWEEN_LINES
      self:line("%s  %s", head, tail)
   end
end

return Console
