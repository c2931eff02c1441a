--- `dptlua eval MODEL --data PATH`.
local Console = require "dptlua.run.console"
local choose_flags = require "dptlua.commands.flags"
local dpt = require "dptlua"
local inference = require "dptlua.inference"
local json = require "dptlua.json"

---@param ... string
return function(...)
   local args = dpt.cli(
      "Score a saved model on the validation split, or on all of data that has none",
      { batch = 64 },
      {
         arguments = { "model" },
         standard = choose_flags { "data", computing = true, data = true },
      }
   ):parse { ... }
   local model = inference.load(args.model)
   local names = not args.class_names and model.classes and model.classes[1] and model.classes
      or nil
   local train, valid = dpt.data.open(args, { class_names = names })
   local results = dpt.evaluate(model, inference.preprocess(valid or train, model), { args = args })
   if dpt.dist.rank() == 0 then
      if not args.quiet then
         local text = "%d samples%s  %s"
         print(
            text:format(
               results.count,
               valid and " of the validation split" or "",
               Console.metrics(results, { count = true })
            )
         )
      end
      print(json.encode(results))
   end
end
