--- Reads the words of a command line into values, with argparse. Private to `dpt.cli`.
local flags = require "dptlua.flags"

local command_line = {}

---@class dpt.CommandSpec
---@field description string
---@field own dpt.Flag[] the script's flags
---@field standard dpt.Flag[]
---@field offered table<string, true>? the only standard flags that it takes
---@field arguments string[] the names of the words without a flag; the last may end in "..."
---@field defaults table<string, dpt.FlagValue>
---@field demo? table<string, dpt.FlagValue>

local HELP_WIDTH = 100
local HELP_MARGIN = 30

-- A flag's key never has a space, so these cannot clash with one.
local HELP_TARGET, STRAY_TARGET = "wants help", "stray words"

--- The name that turns off a switch which the script has turned on.
---@param spec dpt.CommandSpec
---@param flag dpt.Flag
---@return string?
function command_line.opposite(spec, flag)
   local key = flag.key
   local is_on = spec.defaults[key] == true or (spec.demo or {})[key] == true
   return is_on and flags.name(key:match "^no_(.+)" or ("no_" .. key)) or nil
end

---@param spec dpt.CommandSpec
---@param flag dpt.Flag a standard one
---@return boolean
function command_line.offers(spec, flag)
   return not spec.offered or spec.offered[flag.key] == true
end

local function help_text(spec, flag)
   local text, default = flag.help or "", spec.defaults[flag.key] or flag.default
   if default then
      -- What the help says of the built-in default no longer holds.
      text = ("%s (default: %s)"):format(text:gsub(" %(default: .*", ""), default)
   end
   for _, alias in ipairs(flag.aliases or {}) do
      text = ("%s (also %s)"):format(text, flags.name(alias))
   end
   return (text:gsub("^ ", ""))
end

local function placeholder(flag)
   local by_kind = { integer = "N", number = "X", string = "TEXT" }
   return flag.placeholder or flag.choices and flags.join_choices(flag, "|") or by_kind[flag.kind]
end

--- Adds a flag to the parser and to `group`. `takes_value` gains each name that it answers to.
local function add_flag(parser, spec, flag, group, takes_value)
   local name = flags.name(flag.key)
   local function add(option)
      group[#group + 1] = option:target(flag.key)
      return option
   end
   takes_value[name] = flag.kind ~= "boolean"
   if flag.kind ~= "boolean" then
      local option = add(parser:option(name, help_text(spec, flag)))
      for _, alias in ipairs(flag.aliases or {}) do
         -- argparse would list it on a line of its own, out of line with the other flags.
         option:hidden_name(flags.name(alias))
         takes_value[flags.name(alias)] = true
      end
      option:count(flag.many and "*" or "0-1"):argname(placeholder(flag)):convert(function(text)
         local complaint = ("%s must be %s, not '%s'"):format(name, flags.expected(flag), text)
         return flags.read(flag, text), complaint
      end)
      return
   end
   add(parser:flag(name, help_text(spec, flag)))
   local opposite = command_line.opposite(spec, flag)
   if opposite then
      takes_value[opposite] = false
      add(parser:flag(opposite, "The opposite of " .. name)):action "store_false"
   end
end

local function make_parser(spec, program)
   -- Loaded late, so that scripts without flags start sooner.
   local parser = require "argparse"(program, spec.description)
   local usage = table.concat(spec.arguments, " "):upper() .. (spec.arguments[1] and " " or "")
   parser:add_help(false):usage(("Usage: %s %s[FLAGS]"):format(program, usage))
   parser:help_max_width(HELP_WIDTH):help_description_margin(HELP_MARGIN)
   parser:argument("words"):target(STRAY_TARGET):args("*"):hidden(true)

   local sections, takes_value = { { heading = "Flags of this script" } }, { ["--help"] = false }
   for _, flag in ipairs(spec.own) do
      add_flag(parser, spec, flag, sections[1], takes_value)
   end
   for _, flag in ipairs(spec.standard) do
      sections[#sections + 1] = flag.section and { heading = flag.section }
      if command_line.offers(spec, flag) then
         add_flag(parser, spec, flag, sections[#sections], takes_value)
      end
   end
   table.insert(
      sections[#sections],
      (parser:flag("-h --help", "Show this help"):target(HELP_TARGET))
   )
   for _, section in ipairs(sections) do
      parser:group(section.heading, table.unpack(section))
   end
   return parser, takes_value
end

--- Spells each flag with dashes, and joins it to its value. argparse alone would take a value such
--- as -1 for another flag.
local function normalise(words, takes_value)
   local normal, index = {}, 1
   while words[index] do
      local word, following = words[index], words[index + 1]
      if word:find "^%-%-" then
         word = word:gsub("^[^=]*", function(name)
            return (name:gsub("_", "-"))
         end)
      end
      if takes_value[word] and following and not following:find "^%-%-" then
         word = word .. "=" .. following
         index = index + 1
      end
      normal[#normal + 1] = word
      index = index + 1
   end
   return normal
end

--- The longest flag that a word starts with or is the start of, ignoring dashes and case.
local function similar_flag(word, takes_value)
   local function letters(name)
      return (name:lower():gsub("%W", ""))
   end
   local typed, best = letters(word), nil
   for name in pairs(takes_value) do
      local known = letters(name)
      local shared = math.min(#typed, #known)
      if known == typed then
         return name
      elseif shared > 1 and known:sub(1, shared) == typed:sub(1, shared) then
         best = best and (#best > #name or #best == #name and best < name) and best or name
      end
   end
   return best
end

--- argparse suggests only names that are one letter away, and reads -lr as -l and -r.
local function unknown_flag(words, takes_value)
   for _, word in ipairs(words) do
      local name = word:match "^%-[^=]+"
      if name and name ~= "-h" and takes_value[name] == nil then
         local similar = similar_flag(name, takes_value)
         local hint = similar and ("\nDid you mean '%s'?"):format(similar) or ""
         return ("unknown option '%s'%s"):format(name, hint)
      end
   end
end

--- Gives the words without a flag their names, and returns what is wrong with them.
---@param names string[]
---@param values table<string, any>
---@return string?
local function name_arguments(names, values)
   local words = values[STRAY_TARGET]
   values[STRAY_TARGET] = nil
   for _, name in ipairs(names) do
      local key, dots = name:match "^(.-)(%.*)$"
      if key:find "^%[.+%]$" then
         values[key:sub(2, -2)] = table.remove(words, 1)
      elseif not words[1] then
         return ("%s is missing"):format(key:upper())
      elseif dots ~= "" then
         values[key], words = words, {}
      else
         values[key] = table.remove(words, 1)
      end
   end
   return words[1] and ("unexpected argument '%s'; flags start with --"):format(words[1])
end

---@class dpt.CommandReading
---@field values? table<string, dpt.FlagValue> the flags that were given
---@field help? string the help, if it was asked for
---@field complaint? string what is wrong with the words

--- Exactly one field of the result is set.
---@param spec dpt.CommandSpec
---@param program string the script's name
---@param words string[]
---@return dpt.CommandReading
function command_line.read(spec, program, words)
   local parser, takes_value = make_parser(spec, program)
   words = normalise(words, takes_value)
   local understood, values = parser:pparse(words)
   if not understood then
      local is_unknown = values:find "^unknown option" and not values:find "'%-%-.*Did you mean"
      return { complaint = is_unknown and unknown_flag(words, takes_value) or values }
   elseif values[HELP_TARGET] then
      return { help = parser:get_help() }
   end
   local fault = name_arguments(spec.arguments, values)
   if fault then
      return { complaint = fault }
   end
   for _, flag in ipairs(spec.standard) do
      if flag.rival and values[flag.key] and values[flag.rival] then
         local complaint = "give %s or %s, not both"
         return { complaint = complaint:format(flags.name(flag.key), flags.name(flag.rival)) }
      end
   end
   return { values = values }
end

return command_line
