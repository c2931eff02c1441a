local dpt = require "dptlua"
local files = require "support.files"
local help = require "dptlua.help"
local process = require "support.process"

local page = require "dptlua.help.reference"()

describe("the reference", function()
   local function is_described(name)
      local _, last = page:find("\n- `" .. name .. "(", 1, true)
      local text = last and page:match("^[^\n]*\n(.-)\n *[-\n]", last) or ""
      return (text:gsub("Collective%.", "")):find "^%s*[%u`].-%s%S+%s.*%.$" ~= nil
   end

   it("is the page in docs/; if not, run make reference", function()
      assert.is_true(page == files.read(files.root .. "/docs/reference.md"))
   end)

   it("has a sentence for each function that the library gives", function()
      local missing, count = {}, 0
      local function check(name, value)
         if type(value) == "function" or type(value) == "table" and getmetatable(value) then
            count = count + 1
            missing[#missing + 1] = not is_described(name) and name or nil
         elseif type(value) == "table" then
            for key, member in pairs(value) do
               check(name .. "." .. key, member)
            end
         end
      end
      check("dpt", dpt)
      assert.same({}, missing)
      assert.is_true(count > 150)
      assert.is_false(is_described "dpt.no_such_function")
   end)

   it("has a sentence for each method of the library's objects", function()
      local model, optimizer = dpt.nn.Dense { 1 }, dpt.optim.SGD()
      local dataset = dpt.data.from_tensors(dpt.ones { 2, 1 }, dpt.ones { 2, 1 })
      local loader <close> = dataset:loader { batch = 1 }
      local run <close> = dpt.run {
         model = model,
         optimizer = optimizer,
         train = dataset,
         out = files.temp_folder(),
         quiet = true,
      }
      local missing = {}
      for owner, methods in pairs {
         tensor = select(2, debug.getupvalue(getmetatable(dpt.ones { 1 }).__index, 1)),
         model = getmetatable(dpt.nn.Dense).__index,
         optimizer = getmetatable(optimizer),
         dataset = getmetatable(dataset),
         loader = getmetatable(loader).__index,
         run = getmetatable(run),
         cli = getmetatable(dpt.cli ""),
         team = getmetatable(dpt.dist.split(0)),
      } do
         for key, method in pairs(methods) do
            local is_public = type(method) == "function" and not key:find "^_"
            local name = owner .. ":" .. key
            missing[#missing + 1] = is_public and not is_described(name) and name or nil
         end
      end
      assert.same({}, missing)
   end)
end)

describe("help", function()
   local function says(text, ...)
      assert.matches(text, (help(...):gsub("%s+", " ")), 1, true)
   end

   it("describes functions, classes and methods", function()
      says("dpt.full(shape: integer[], value: number, options?: TensorOptions): Tensor", dpt.full)
      says("requires_grad?: boolean", dpt.full)
      says("model:summary(shape: integer[]): string", dpt.nn.ReLU().summary)
      says("Convolves images", dpt.nn.Conv2d)
      says("beta1?: number 0.9 by default", dpt.optim.Adam)
      says("optimizer:bind(target: Module|Tensor[], length?: {", dpt.optim.SGD().bind)
   end)

   it("lists the members of tables and objects", function()
      says("allreduce Combines x over all ranks.", dpt.dist)
      says("metrics Metrics: means", dpt)
      says("numel The number of elements.", dpt.ones { 1 })
      says("rate The rate that the next step will use.", dpt.optim.SGD())
      says("dpt.nn.Dense(", dpt.nn.Dense { 1 })
      says("unfreeze Lets", dpt.nn.module "Own"())
   end)

   it("takes names, whole or in part", function()
      for _, name in ipairs { "dpt.nn.Conv2d", "nn.Conv2d", "Conv2d" } do
         assert.equal(help(dpt.nn.Conv2d), help(name))
      end
      says("tensor:sum(dim?: integer, options?: { keep: boolean }): Tensor", "tensor:sum")
      says("run:step()", "step")
      says("optimizer:step()", "step")
      says("dilation?: Pair", "ConvOptions")
      says('did you mean "Dense"?', "Dnese")
   end)

   it("shows the comment above a user's function", function()
      local source = "--- Doubles it.\n---@param n number\nlocal function twice(n) end return twice"
      says(
         "twice(n: number) Doubles it.",
         dofile(files.write(files.temp_folder() .. "/a.lua", source))
      )
   end)

   it("says when it has nothing", function()
      says "help(x) describes"
      says("no help for nil", nil)
      says("no help for a function", print)
      says("no help for a table", setmetatable({}, { __index = error, __eq = error }))
      for _, name in ipairs { "", "%", "a\0b", "(" } do
         says("Nothing in dptlua", name)
      end
   end)

   it("works from a copy of the command and its library", function()
      local folder = files.temp_folder()
      process.succeeded(
         process.run { "cp", "-r", process.executable, files.root .. "/lua", folder }
      )
      local result = process.run({ folder .. "/dptlua", "-i" }, { stdin = "help(dpt.ones)" })
      assert.equal(help(dpt.ones) .. "\n", result.stdout)
   end)
end)
