--- The loop that reads, evaluates and prints, for the `dptlua` command.
local complete = require "dptlua.repl.completion"
local core = require "dptlua.core"
local module = require "dptlua.nn.module"
local ranks = require "dptlua.repl.ranks"

-- An entry may give these names to anything.
local _G, io, load, require, table, tostring = _G, io, load, require, table, tostring

---@class dpt.ReplHost
---@field is_terminal boolean
---@field read_line fun(prompt: string, complete: function): string|false|nil cancelled, or ended
---@field call fun(body: function, ...: any): boolean, ... as `pcall`, but Ctrl-C interrupts it

---@class dpt.ReplOutcome
---@field values string? as they are printed
---@field failure string?

--- Where entries come from, and where what they give goes.
---@class dpt.ReplAudience
---@field is_first boolean this rank reads the entries
---@field size integer
---@field next_entry fun(read: fun(): string?): string?
---@field perform fun(evaluate: fun(): dpt.ReplOutcome)

--- An expression comes first, so that its values are printed.
---@param text string
---@return function? chunk
---@return string? message
---@return boolean? is_unfinished more lines could mend it
local function compile(text)
   local expression, first_message = load("return " .. text, "=stdin", "t")
   if expression then
      return expression
   end
   local chunk, message = load(text, "=stdin", "t")
   return chunk,
      message,
      message and (message .. "\n" .. first_message .. "\n"):find "<eof>\n" ~= nil
end

--- Reads lines until they make an entry, right or wrong. Returns nil at the end of the input.
---@param host dpt.ReplHost
---@param prompts string[] for the first line, and the others
---@return string?
local function read_entry(host, prompts)
   local text
   while true do
      local line = host.read_line(prompts[text and 2 or 1], complete)
      if line == nil then
         return text
      end
      text = line and (text and text .. "\n" .. line or line) or nil
      if text and not table.pack(compile(text))[3] then
         return text
      end
   end
end

---@param results table what `host.call` gave, packed
---@return string?
local function show(results)
   local texts = {}
   for index = 2, results.n do
      texts[index - 1] = tostring(results[index])
   end
   return #texts > 0 and table.concat(texts, "\t") .. "\n" or nil
end

--- Ctrl-C can fall between the setting of a switch and the promise to put it back.
local function reset_switches()
   core.set_recording(true)
   core.set_recomputing(false)
   core.set_tracing(false)
   module.set_observer(nil)
end

---@param host dpt.ReplHost
---@param text string
---@return dpt.ReplOutcome
local function evaluate(host, text)
   local chunk, message = compile(text)
   if not chunk then
      return { failure = message .. "\n" }
   end
   core.set_interactive(true)
   local results = table.pack(host.call(chunk))
   if results[1] then
      results = { host.call(show, results) }
   end
   core.set_interactive(false)
   reset_switches()
   return results[1] and { values = results[2] } or { failure = results[2] .. "\n" }
end

---@type dpt.ReplAudience
local ALONE = {
   is_first = true,
   size = 1,
   next_entry = function(read)
      return read()
   end,
   perform = function(run)
      local outcome = run()
      io.stdout:write(outcome.values or ""):flush()
      io.stderr:write(outcome.failure or "")
   end,
}

--- The reference is read only when it is asked for.
---@param ... any
local function help(...)
   _G.print(require "dptlua.help"(...))
end

--- Collective. Runs until the input ends.
---@param host dpt.ReplHost
return function(host)
   local audience = ranks.join() or ALONE
   if rawget(_G, "help") == nil then
      rawset(_G, "help", help)
   end
   -- Under mpirun, only the width of the output tells that someone is watching.
   local is_watched = audience.is_first and (host.is_terminal or core.terminal_width() > 0)
   if is_watched then
      local place = audience.size > 1 and (" on %d ranks"):format(audience.size) or ""
      local banner = "dptlua %s%s. The library is dpt, help(x) describes x, and Ctrl-D leaves.\n"
      io.stdout:write(banner:format(core.version, place))
   end
   local function read()
      return read_entry(host, is_watched and { "> ", ">> " } or { "", "" })
   end
   for text in audience.next_entry, read do
      audience.perform(function()
         return evaluate(host, text)
      end)
   end
end
