--- Stop rules as they are typed on a command line, turned into their callbacks' options.
local errors = require "dptlua.errors"

local stop_rules = {}

local RULE = "^%s*([^,%s]+)%s*,%s*(~?)([<>])%s*,%s*(%S+)%s*$"

--- From "val_acc,>,0.97".
---@param what string
---@param text string
---@return table
function stop_rules.target(what, text)
   local name, tilde, sign, number = text:match(RULE)
   local target = tilde == "" and not number:find "[xX]" and tonumber(number)
   if not target then
      local advice =
         '%s: "%s" is no rule; give a metric, > or <, and a number, as in val_acc,>,0.97'
      errors.raise(advice, what, text)
   end
   return { name, [sign == ">" and "above" or "below"] = target }
end

--- From "4", "val_loss,<,4" or "val_loss,~<,4".
---@param what string
---@param text string
---@return table
function stop_rules.patience(what, text)
   local name, tilde, sign, number = (text:find "," and text or "val_loss,<," .. text):match(RULE)
   local patience = number and math.tointeger(number:match "^%d+$")
   if not patience then
      local advice = '%s: "%s" is no rule; give a number of epochs, or a metric, one of < > ~< ~>, '
         .. "and that number, as in val_loss,<,4"
      errors.raise(advice, what, text)
   end
   return {
      name,
      mode = sign == "<" and "min" or "max",
      patience = patience,
      averaged = tilde == "~",
   }
end

return stop_rules
