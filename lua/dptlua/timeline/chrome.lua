--- Writes the spans of all ranks as one file in Chrome's Trace Event format. Rank 0 takes the
--- others' in turn, so it needs no shared folder and holds one rank's text at a time.
local core = require "dptlua.core"
local dist = require "dptlua.dist"
local dkjson = require "dkjson"
local errors = require "dptlua.errors"

local chrome = {}

local MICROSECONDS, EVENTS_A_PIECE = 1e6, 1024

local NAME = '{"ph":"M","name":"%s_name","pid":%d,"tid":%d,"args":{"name":%s}}'
local ORDER = '{"ph":"M","name":"%s_sort_index","pid":%d,"tid":%d,"args":{"sort_index":%d}}'
local EVENT = '{"ph":"%s","name":%s,"cat":"%s","pid":%d,"tid":%d,"ts":%.3f,%s%s}'

--- Gives threads their numbers in the file and their names: "main", "reader 1", "reader 2".
---@param events string[] receives the names
---@return fun(thread: integer, name: string): integer
local function thread_numberer(events)
   local numbers, namesakes, others = {}, {}, 0
   return function(thread, name)
      if not numbers[thread] then
         local place = 0
         if name ~= "main" then
            namesakes[name], others = (namesakes[name] or 0) + 1, others + 1
            name, place = ("%s %d"):format(name, namesakes[name]), others
         end
         -- Perfetto takes a thread's number to be unique among all processes.
         local number = (place + 1) * dist.size() + dist.rank()
         events[#events + 1] = NAME:format("thread", dist.rank(), number, dkjson.quotestring(name))
         events[#events + 1] = ORDER:format("thread", dist.rank(), number, place)
         numbers[thread] = number
      end
      return numbers[thread]
   end
end

--- This rank's events, joined by commas.
---@param origin number the moment on this rank's clock that the file counts from
---@return string
local function encode(origin)
   local rank, pieces, quoted = dist.rank(), {}, {}
   local events = {
      NAME:format("process", rank, 0, ('"rank %d"'):format(rank)),
      ORDER:format("process", rank, 0, rank),
   }
   local names = {}
   local number_thread = thread_numberer(names)
   for position = 1, (core.trace_stop()) do
      if #events >= EVENTS_A_PIECE then
         pieces[#pieces + 1], events = table.concat(events, ",\n"), {}
      end
      local name, category, began, ended, thread, thread_name, is_background, unit, amount =
         core.trace_span(position)
      quoted[name] = quoted[name] or dkjson.quotestring(name)
      name, thread = quoted[name], number_thread(thread, thread_name)
      began, ended = (began - origin) * MICROSECONDS, (ended - origin) * MICROSECONDS
      local args = unit and (',"args":{"%s":%d}'):format(unit, amount) or ""
      if is_background then
         local id = ('"id2":{"local":"0x%x"}'):format(position)
         events[#events + 1] = EVENT:format("b", name, category, rank, thread, began, id, args)
         events[#events + 1] = EVENT:format("e", name, category, rank, thread, ended, id, "")
      else
         local length = ('"dur":%.3f'):format(ended - began)
         events[#events + 1] = EVENT:format("X", name, category, rank, thread, began, length, args)
      end
   end
   pieces[#pieces + 1] = table.concat(events, ",\n")
   return table.concat(table.move(pieces, 1, #pieces, #names + 1, names), ",\n")
end

--- A file that keeps its first failure for the end, because the other ranks are still sending.
---@param path string
---@return fun(...: string) write
---@return fun(): string? commit gives the reason if the file could not be written
local function open(path)
   local temporary = path .. ".partial"
   local file, failure = io.open(temporary, "wb")
   local function note(is_done, reason)
      failure = failure or not is_done and reason or nil
   end
   local function write(...)
      if file and not failure then
         note(file:write(...))
      end
   end
   local function commit()
      if file then
         note(file:close())
         note(failure or os.rename(temporary, path))
         os.remove(temporary)
      end
      return failure
   end
   return write, commit
end

--- Collective. A trace that cannot be written gets a warning, since the run itself has succeeded.
---@param path string? on rank 0; without it nothing is sent or written
---@param started number when this rank began to record
---@param dropped integer spans, on all ranks
---@return boolean is_written by this rank
function chrome.write(path, started, dropped)
   if dist.broadcast(path and 1 or 0) == 0 then
      return false
   end
   local offset = core.clock_offset()
   local text = encode(dist.allreduce(started + offset, "min") - offset)
   local lengths = dist.allgather(#text)
   if dist.rank() ~= 0 then
      for sender = 1, dist.size() - 1 do
         core.send_to_first(sender, lengths[sender + 1], text)
      end
      return false
   end
   local write, commit = open(path --[[@as string]])
   write('{"traceEvents":[\n', text)
   for sender = 1, dist.size() - 1 do
      write(",\n", core.send_to_first(sender, lengths[sender + 1], ""))
   end
   write(('\n],"otherData":{"dropped_spans":%d}}\n'):format(dropped))
   local failure = commit()
   if failure then
      errors.warn("cannot write the trace %s: %s", path, failure)
   end
   return not failure
end

return chrome
