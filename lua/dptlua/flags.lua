--- What a command-line flag may hold.
local environment = require "dptlua.environment"
local options = require "dptlua.options"

local flags = {}

---@alias dpt.FlagValue number|string|boolean

---@class dpt.Flag
---@field key string its name in the parsed table
---@field kind "integer"|"number"|"string"|"boolean"
---@field default? dpt.FlagValue
---@field help? string
---@field placeholder? string stands for the value in the help
---@field choices? dpt.FlagValue[]
---@field min? number
---@field max? number
---@field accepts? fun(value: string): any
---@field expected? string what `accepts` accepts, in words
---@field is_path? boolean
---@field many? boolean it may be repeated, and its value is a list
---@field aliases? string[]
---@field section? string the heading of the help that it starts
---@field rival? string the key of a flag that cannot be given with this one

--- The first and the last of "STEP" or "STEP,LAST", or nil for anything else.
---@param value any
---@return integer[]?
function flags.read_steps(value)
   local first, last = tostring(value):match "^(%d+),(%d+)$"
   first = math.tointeger(first or tostring(value):match "^%d+$")
   last = last and math.tointeger(last) or not last and first
   return first and last and first >= 1 and last >= first and { first, last } or nil
end

--- What --batch-per-rank was in each table of parsed flags, which hold only the whole batch.
---@type table<table, integer?>
flags.batches_per_rank = setmetatable({}, { __mode = "k" })

--- The kind of flag that holds `value`, or nil if none does.
---@param value any
---@return string?
function flags.kind_of(value)
   local kind = math.type(value) == "integer" and "integer" or type(value)
   local known = kind == "integer" or kind == "number" or kind == "string" or kind == "boolean"
   return known and kind or nil
end

--- The flag's name as users type it.
---@param key string
---@return string
function flags.name(key)
   return "--" .. key:gsub("_", "-")
end

---@param flag dpt.Flag
---@param separator string
---@return string
function flags.join_choices(flag, separator)
   local words = {}
   for index, choice in ipairs(flag.choices) do
      words[index] = tostring(choice)
   end
   return table.concat(words, separator)
end

--- What the flag takes, in words.
---@param flag dpt.Flag
---@return string
function flags.expected(flag)
   if flag.choices then
      return "one of " .. flags.join_choices(flag, ", ")
   elseif flag.kind == "boolean" then
      return "true or false"
   elseif flag.kind == "string" then
      return flag.expected or "a string"
   end
   local noun = flag.kind == "integer" and "a whole number" or "a number"
   if flag.max then
      return ("%s from %s to %s"):format(noun, flag.min, flag.max)
   end
   return flag.min and ("%s, %s or more"):format(noun, flag.min) or noun
end

local function accept_number(flag, value)
   if
      not options.is_finite(value)
      or value < (flag.min or value)
      or value > (flag.max or value)
   then
      return nil
   elseif flag.kind == "integer" then
      return math.tointeger(value)
   end
   return value + 0.0
end

local function contains(list, wanted)
   for _, value in ipairs(list) do
      if value == wanted then
         return true
      end
   end
   return false
end

--- The value in the flag's own type, or nil if the flag cannot hold it.
---@param flag dpt.Flag
---@param value any
---@return dpt.FlagValue?
function flags.accept(flag, value)
   if flag.kind == "integer" or flag.kind == "number" then
      value = accept_number(flag, value)
   elseif type(value) ~= flag.kind or (flag.accepts and not flag.accepts(value)) then
      return nil
   end
   if flag.choices and not contains(flag.choices, value) then
      return nil
   end
   return value
end

--- As `accept`, for text from the command line.
---@param flag dpt.Flag
---@param word string
---@return dpt.FlagValue?
function flags.read(flag, word)
   if flag.kind == "string" then
      return flags.accept(flag, flag.is_path and environment.expand_home(word) or word)
   end
   -- Lua would wrap a long hexadecimal number around without a word.
   return flags.accept(flag, not word:find "[xX]" and tonumber(word))
end

return flags
