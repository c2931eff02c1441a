--- Checks tables of options against rules, so that a slip is an error and never a silent default.
local core = require "dptlua.core"
local errors = require "dptlua.errors"

local options = {}

---@class dpt.OptionKind
---@field [1] string what a value must be, as in "a positive number"
---@field [2] fun(value: any): any whether it is

---@param value any
---@return boolean
local function is_finite(value)
   return type(value) == "number" and math.abs(value) < math.huge
end
options.is_finite = is_finite

---@param value any
---@param lowest integer
---@return boolean
local function is_whole(value, lowest)
   return type(value) == "number" and math.tointeger(value) ~= nil and value >= lowest
end

---@param value any
---@param lowest integer
---@return boolean
local function is_pair(value, lowest)
   if type(value) ~= "table" then
      return is_whole(value, lowest)
   end
   return #value == 2 and is_whole(value[1], lowest) and is_whole(value[2], lowest)
end

---@param wanted type
---@return fun(value: any): boolean
local function has_type(wanted)
   return function(value)
      return type(value) == wanted
   end
end

---@param lowest integer
---@return fun(value: any): boolean
local function whole_from(lowest)
   return function(value)
      return is_whole(value, lowest)
   end
end

--- Whether the value is a table with the keys 1 to n and no others.
---@param value any
---@return boolean
local function is_list(value)
   if type(value) ~= "table" then
      return false
   end
   local count = 0
   for _ in pairs(value) do
      count = count + 1
      if value[count] == nil then
         return false
      end
   end
   return true
end

--- Whether the value is a list, and not an empty one, whose entries all pass a test.
---@param value any
---@param accepts fun(entry: any): any
---@return boolean
function options.is_list_of(value, accepts)
   if not is_list(value) then
      return false
   end
   for _, entry in ipairs(value) do
      if not accepts(entry) then
         return false
      end
   end
   return #value > 0
end

---@param value any
---@return boolean
function options.are_names(value)
   return options.is_list_of(value, has_type "string")
end

---@type table<string, dpt.OptionKind>
local kinds = {
   anything = { "anything", type },
   list = { "a list without gaps", is_list },
   boolean = { "true or false", has_type "boolean" },
   string = { "a string", has_type "string" },
   path = {
      "a path",
      function(value)
         return type(value) == "string" and value:find "^[^%z]+$"
      end,
   },
   table = { "a table", has_type "table" },
   ["function"] = { "a function", has_type "function" },
   integer = { "a whole number", whole_from(math.mininteger) },
   whole = { "a whole number from 0", whole_from(0) },
   count = { "a whole number from 1", whole_from(1) },
   number = { "a finite number", is_finite },
   nonnegative = {
      "a number from 0",
      function(value)
         return is_finite(value) and value >= 0
      end,
   },
   rate = {
      "a number from 0, or a schedule",
      function(value)
         return type(value) == "function" or is_finite(value) and value >= 0
      end,
   },
   positive = {
      "a number above 0",
      function(value)
         return is_finite(value) and value > 0
      end,
   },
   fraction = {
      "a number from 0 to below 1",
      function(value)
         return is_finite(value) and value >= 0 and value < 1
      end,
   },
   shape = {
      "a list of sizes, as in [32, 32, 3]",
      function(value)
         for _, size in ipairs(is_list(value) and value or { 0 }) do
            if not is_whole(size, 1) then
               return false
            end
         end
         return true
      end,
   },
   pair = {
      "a whole number from 1, or {height, width}",
      function(value)
         return is_pair(value, 1)
      end,
   },
   padding = {
      '"valid", "same", a number of cells, or {height, width}',
      function(value)
         return value == "valid" or value == "same" or is_pair(value, 0)
      end,
   },
}

local integer_kinds = { integer = true, whole = true, count = true }

---@generic K
---@param map table<K, any>
---@return K[]
function options.sorted_keys(map)
   local keys = {}
   for key in pairs(map) do
      keys[#keys + 1] = key
   end
   table.sort(keys)
   return keys
end

--- Copies the fields of some tables into the first. Later ones win.
---@param into table
---@param ... table
---@return table into
function options.merge(into, ...)
   for _, from in ipairs { ... } do
      for key, value in pairs(from) do
         into[key] = value
      end
   end
   return into
end

--- A kind that takes one of some strings.
---@param choices string[]
---@return dpt.OptionKind
function options.one_of(choices)
   local allowed = {}
   for _, choice in ipairs(choices) do
      allowed[choice] = true
   end
   return {
      ('one of "%s"'):format(table.concat(choices, '", "')),
      function(value)
         return allowed[value]
      end,
   }
end

--- Checks one value.
---@generic T
---@param what string names it in the error, as in "nn.Dense: units"
---@param value T
---@param kind string|dpt.OptionKind
---@return T value with a whole number made an integer
function options.check(what, value, kind)
   local wanted, accepts = table.unpack(kinds[kind] or kind --[[@as dpt.OptionKind]])
   if value == nil or not accepts(value) then
      errors.raise("%s must be %s, not %s", what, wanted, core.describe(value))
   end
   return integer_kinds[kind] and math.tointeger(value) or value
end

--- Makes each method of a class refuse a call with a dot, which would shift its arguments.
---@param class table
---@param owner string as users would name the object
---@param is_instance fun(value: any): boolean
function options.guard_methods(class, owner, is_instance)
   for name, method in pairs(class) do
      if type(method) == "function" then
         class[name] = function(self, ...)
            if not is_instance(self) then
               errors.raise("%s is a method: call it as %s:%s(...)", name, owner, name)
            end
            return method(self, ...)
         end
      end
   end
end

---@class dpt.OptionRule
---@field [1] string|dpt.OptionKind the kind
---@field [2] any the default
---@field required boolean?
---@field positional boolean? it may be given as the table's first entry, without its name

---@param what string
---@param given table
---@param rules table<string, dpt.OptionRule>
---@return table<string, any>
local function name_values(what, given, rules)
   local positional
   for name, rule in pairs(rules) do
      positional = rule.positional and name or positional
   end
   local named = {}
   for key, value in pairs(given) do
      local name = key == 1 and positional or key
      if type(name) ~= "string" then
         errors.raise("%s: an option has no name: %s", what, core.describe(value))
      elseif not rules[name] then
         local hint = core.hint(name, options.sorted_keys(rules))
         errors.raise('%s: unknown option "%s"; %s', what, name, hint)
      elseif named[name] ~= nil then
         errors.raise("%s: %s is given twice, with its name and without", what, name)
      end
      named[name] = value
   end
   return named
end

--- Returns a new table of checked options, with the defaults filled in.
---@param what string the function that takes them
---@param given table?
---@param rules table<string, dpt.OptionRule>
---@return table<string, any>
function options.read(what, given, rules)
   if given ~= nil and type(given) ~= "table" then
      errors.raise("%s takes a table, as in %s { ... }, not %s", what, what, core.describe(given))
   end
   local values = name_values(what, given or {}, rules)
   for _, name in ipairs(options.sorted_keys(rules)) do
      local rule = rules[name]
      if values[name] ~= nil or rule.required then
         values[name] = options.check(what .. ": " .. name, values[name], rule[1])
      else
         values[name] = rule[2]
      end
   end
   return values
end

--- As `read`, with an option `args`: parsed flags, which supply the `flagged` options that are not
--- given.
---@param what string
---@param given table?
---@param own table<string, dpt.OptionRule>
---@param flagged table<string, dpt.OptionRule>
---@return table<string, any>
function options.read_with_flags(what, given, own, flagged)
   local values = options.read(what, given, options.rules_with_flags(own, flagged))
   for name, rule in pairs(flagged) do
      local flag = values.args and values.args[name]
      if values[name] == nil and flag ~= nil then
         values[name] = options.check(("%s: args.%s"):format(what, name), flag, rule[1])
      elseif values[name] == nil then
         values[name] = rule[2]
      end
   end
   return values
end

--- The rules that `read_with_flags` checks first, which leave the `flagged` options' defaults out.
---@param own table<string, dpt.OptionRule>
---@param flagged table<string, dpt.OptionRule>
---@return table<string, dpt.OptionRule>
function options.rules_with_flags(own, flagged)
   local rules = options.merge({ args = { "table" } }, own)
   for name, rule in pairs(flagged) do
      rules[name] = { rule[1] }
   end
   return rules
end

return options
