--- The process's environment variables.
local environment = {}

--- The first of some variables that is set and not empty.
---@param ... string
---@return string?
function environment.variable(...)
   for _, name in ipairs { ... } do
      local value = os.getenv(name)
      if value and value ~= "" then
         return value
      end
   end
end

--- Replaces a leading `~`, which shells leave in `--out=~/runs`, if there is a home.
---@param path string
---@return string
function environment.expand_home(path)
   local home = environment.variable "HOME"
   return home and (path .. "/"):find "^~/" and home .. path:sub(2) or path
end

return environment
