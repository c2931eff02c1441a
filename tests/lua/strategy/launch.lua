--- Runs one of this folder's scripts once, when its results are first needed.
local files = require "support.files"
local json = require "dkjson"
local process = require "support.process"

---@param script string a module's name within this folder
---@param options support.Options
---@return fun(name: string): any what the script has reported under a name
return function(script, options)
   local results, failure
   local function run()
      local source = ('package.path = %q .. package.path; require "strategy.%s"'):format(
         files.root .. "/tests/lua/?.lua;",
         script
      )
      results = {}
      for line in process.succeeded(process.script(source, {}, options)).stdout:gmatch "[^\r\n]+" do
         local name, result = table.unpack((assert(json.decode(line, 1, nil, nil))))
         results[name] = result
      end
   end
   return function(name)
      failure = failure or not results and select(2, pcall(run))
      assert(not failure, failure)
      return assert(results[name], "nothing was reported as " .. name)
   end
end
