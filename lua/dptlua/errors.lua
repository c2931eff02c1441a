--- Errors that point at the user's script, wherever in the library they arise.
local core = require "dptlua.core"

local errors = {}

local library = debug.getinfo(1, "S").source:match "^(.*)errors%.lua$"

--- Says what was going on, from the calls in progress, which come innermost first.
---@alias dpt.ErrorContext fun(frames: { func: function, first_argument: any }[]): string?

---@type dpt.ErrorContext[]
local contexts = {}

---@param context dpt.ErrorContext
function errors.add_context(context)
   contexts[#contexts + 1] = context
end

-- Looking up a level takes time in proportion to it, and a runaway recursion is deep.
local MAX_LEVELS = 400

--- Reads the stack only when there is an error, so calls pay nothing for good messages.
---@param message string
---@return string
local function locate(message)
   local frames, place = {}, nil
   for level = 2, MAX_LEVELS do
      local frame = debug.getinfo(level, "Slf")
      if not frame then
         break
      end
      frames[#frames + 1] =
         { func = frame.func, first_argument = select(2, debug.getlocal(level, 1)) }
      if not place and frame.currentline > 0 and frame.source:sub(1, #library) ~= library then
         place = ("%s:%d: "):format(frame.short_src, frame.currentline)
      end
   end
   for _, context in ipairs(contexts) do
      local note = context(frames)
      message = note and ("%s (%s)"):format(message, note) or message
   end
   return (place or "") .. message
end

core.set_locator(locate)
core.locate_waits(library)

--- Calls `body`, and ends any error of the library's inside it with "(in `subject`)".
---@param subject string
---@param body function
---@return any
function errors.about(subject, body)
   local _ = subject -- read from the stack, by the context below
   local result = body()
   return result
end

errors.add_context(function(frames)
   for _, frame in ipairs(frames) do
      if frame.func == errors.about then
         return "in " .. frame.first_argument
      end
   end
end)

--- Raises an error at the line of the user's script.
---@param format string as for `string.format`; users' text belongs among the values
---@param ... any
---@return any never so that it can follow an `or`
function errors.raise(format, ...)
   error(locate(format:format(...)), 0)
end

---@param format string as for `raise`
---@param ... any
function errors.warn(format, ...)
   io.stderr:write("Warning: ", format:format(...), "\n")
end

return errors
