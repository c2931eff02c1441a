--- `dptlua predict MODEL FILE...`.
local choose_flags = require "dptlua.commands.flags"
local dpt = require "dptlua"
local errors = require "dptlua.errors"
local folding = require "dptlua.nn.folding"
local format = require "dptlua.format"
local inference = require "dptlua.inference"
local json = require "dptlua.json"
local options = require "dptlua.options"

local Probabilities = dpt.nn.module "Probabilities"

--- A lone output is the probability of the second of two classes.
---@param x dpt.Tensor
---@return dpt.Tensor
function Probabilities:forward(x)
   local output = self.model(x)
   if #output:shape() ~= 2 then
      errors.raise(
         "the model gives shape %s, and not a score for each class",
         format.shape(output:shape())
      )
   end
   local scores = folding.probabilities(output)
   return scores:size(2) == 1 and dpt.concat({ 1 - scores, scores }, 2) or scores
end

--- The labels by falling score.
---@param scores number[]
---@return integer[]
local function rank_labels(scores)
   local labels = {}
   for position, score in ipairs(scores) do
      labels[position] = score == score and position - 1 or errors.raise "the model gives NaN"
   end
   table.sort(labels, function(a, b)
      return scores[a + 1] > scores[b + 1] or scores[a + 1] == scores[b + 1] and a < b
   end)
   return labels
end

---@param file string
---@param scores number[]
---@param names string[]
---@param args dpt.Args
---@return string
local function describe(file, scores, names, args)
   local labels, parts = rank_labels(scores), {}
   for place = 1, math.min(args.top, #labels) do
      local label = labels[place]
      local name, score = names[label + 1] or tostring(label), scores[label + 1]
      if args.json then
         return json.encode { file = file, label = label, class = name, score = score }
      end
      parts[place] = ("%s %.1f%%"):format(format.printable(name), 100 * score)
   end
   return ("%s: %s"):format(format.printable(file), table.concat(parts, ", "))
end

---@param ... string
return function(...)
   local args = dpt.cli("Name the likeliest classes of each image", {
      top = { 3, help = "How many classes to show" },
      json = { false, help = "Print an object for each file, with its likeliest class" },
   }, { arguments = { "model", "files..." }, standard = choose_flags { computing = true } }):parse {
      "--quiet",
      ...,
   }
   options.check("--top", args.top, "count")
   local model = inference.load(args.model)
   local images = inference.preprocess(dpt.data.from_files(args.files), model)
   local scores = dpt.predict(Probabilities { model = model }, images, { args = args })
   for index, file in ipairs(dpt.dist.rank() == 0 and args.files or {}) do
      print(describe(file, scores:slice(1, index, index):totable()[1], model.classes or {}, args))
   end
end
