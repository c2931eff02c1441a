--- Groups of parameters that have a rate or a weight decay of their own.
local core = require "dptlua.core"
local errors = require "dptlua.errors"
local module = require "dptlua.nn.module"
local options = require "dptlua.options"

local groups = {}

---@class dpt.ParameterGroup
---@field [1] dpt.Module|dpt.Tensor|string a layer, a parameter, or a Lua pattern for their names
---@field lr_factor? number
---@field weight_decay? number

---@type table<string, dpt.OptionRule>
local RULES = {
   members = {
      {
         "a layer, a parameter, or a Lua pattern for the names of parameters",
         function(value)
            return module.is_layer(value) or core.is_tensor(value) or type(value) == "string"
         end,
      },
      required = true,
      positional = true,
   },
   lr_factor = { "nonnegative" },
   weight_decay = { "nonnegative" },
}

---@param what string
---@param given dpt.ParameterGroup[]
---@return table[]
function groups.read(what, given)
   local checked = {}
   for index, group in ipairs(given) do
      checked[index] = options.read(("%s: groups[%d]"):format(what, index), group, RULES)
   end
   return checked
end

--- Lua finds a fault in a pattern only when a match gets as far as that.
---@param name string
---@param pattern string
---@return boolean
local function matches(name, pattern)
   local is_pattern, found = pcall(string.find, name, pattern)
   if not is_pattern then
      errors.raise('bind: a group has "%s", which is no Lua pattern: %s', pattern, found)
   end
   return found ~= nil
end

---@param members dpt.Module|dpt.Tensor|string
---@return fun(parameter: dpt.Tensor, name: string): any
local function membership(members)
   local tensors = { [members] = true }
   for _, entry in
      ipairs(module.is_layer(members) and module.base.state(members --[[@as dpt.Module]]) or {})
   do
      tensors[entry.tensor] = true
   end
   return function(parameter, name)
      return tensors[parameter] or type(members) == "string" and matches(name, members)
   end
end

--- For each parameter, what the last group to set each term gives it.
---@param settings { groups: table[], weight_decay: number }
---@param parameters dpt.Tensor[]
---@param names string[]
---@return { lr_factor: number, weight_decay: number }[]
function groups.terms(settings, parameters, names)
   local terms = {}
   for index in ipairs(parameters) do
      terms[index] = { lr_factor = 1, weight_decay = settings.weight_decay }
   end
   for number, group in ipairs(settings.groups) do
      local is_member, has_members = membership(group.members), false
      for index, own in ipairs(terms) do
         if is_member(parameters[index], names[index]) then
            own.lr_factor = group.lr_factor or own.lr_factor
            own.weight_decay, has_members = group.weight_decay or own.weight_decay, true
         end
      end
      if not has_members then
         local text =
            'bind: groups[%d] has none of the parameters, whose names run from "%s" to "%s"'
         errors.raise(text, number, names[1], names[#names])
      end
   end
   return terms
end

return groups
