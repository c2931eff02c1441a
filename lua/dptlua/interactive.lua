--- What the library needs of the REPL.
local interactive = {}

--- For --interactive. The `dptlua` command reads `variables` once the script has ended, makes them
--- globals, and opens the REPL; other hosts ignore them.
---@param variables table<string, any>
function interactive.request(variables)
   interactive.variables = variables
end

--- Raises again what a `pcall` has caught, if that was the REPL's Ctrl-C and no fault of the code.
---@param failure any
function interactive.pass_interruption(failure)
   if failure == "interrupted" then
      error(failure, 0)
   end
end

return interactive
