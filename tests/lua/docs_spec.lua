--- Runs the code in the README and the pages under docs/.
local datasets = require "support.datasets"
local files = require "support.files"
local lfs = require "lfs"
local process = require "support.process"
local published = require "support.published"

--- Where the commands say that their data is; the tests put a real data set there.
local SAMPLE_DATA = "/usr/share/datasets/fashion-mnist"

local TIMEOUT_SECONDS = 600

local function pages()
   local paths = { "README.md" }
   for _, name in ipairs(files.list(files.root .. "/docs")) do
      paths[#paths + 1] = name:find "%.md$" and "docs/" .. name or nil
   end
   return paths
end

local function code_blocks(page)
   local text, blocks = files.read(files.root .. "/" .. page), {}
   for position, language, code in text:gmatch "()```(%w*)\n(.-)```" do
      local place = ("%s:%d"):format(page, process.count(text:sub(1, position), "\n") + 1)
      blocks[#blocks + 1] = { place = place, language = language, code = code }
   end
   return blocks
end

--- The lines of a shell block that start dptlua, without their comments.
local function dptlua_commands(code)
   local commands = {}
   for line in code:gsub("\\\n", " "):gmatch "[^\n]+" do
      local command = (" " .. line):gsub("%s#.*", ""):sub(2)
      commands[#commands + 1] = command:find "%./dptlua" and command or nil
   end
   return commands
end

--- Later flags win, so these make any command short.
local function shorten(command)
   if command:find "dptlua eval" then
      return command .. " --val-split 0.002"
   elseif not command:find "examples/%S+%.[ly]" then
      return command
   end
   local batch = command:find "%-%-batch%-per%-rank" and " --batch-per-rank 2" or " --batch 4"
   local size = command:find "image_folder" and " --size 96" or " --size 32"
   return command:gsub("%-%-data%s+%S+", "--data " .. SAMPLE_DATA) .. " --steps 1" .. size .. batch
end

--- An empty folder but for what the commands expect in the root of the repository.
local function checkout()
   local cwd = files.temp_folder()
   assert(lfs.link(process.executable, cwd .. "/dptlua", true))
   for _, folder in ipairs { "examples", "bench" } do
      assert(lfs.link(files.root .. "/" .. folder, cwd .. "/" .. folder, true))
   end
   files.write(cwd .. "/photo.jpg", files.read(datasets.fixtures .. "rgb.png"))
   return cwd
end

--- The model that the docs name is in a cache, with random weights, so nothing is downloaded.
local function offline_hub()
   local cache = files.temp_folder()
   local snapshot = cache .. "/models--timm--resnet18.a1_in1k/snapshots/main"
   files.write(snapshot .. "/config.json", '{"architecture": "resnet18", "pretrained_cfg": {}}')
   local fixtures = files.root .. "/tests/fixtures/pretrained"
   published.write_resnet(fixtures, "resnet18", snapshot .. "/model.safetensors")
   return { HF_HUB_CACHE = cache, HF_HUB_OFFLINE = "1" }
end

local env = offline_hub()
local scripts, commands = 0, 0
for _, page in ipairs(pages()) do
   for _, block in ipairs(code_blocks(page)) do
      if block.language == "lua" then
         scripts = scripts + 1
         it(block.place .. " runs", function()
            process.succeeded(
               process.script(block.code, {}, { timeout = TIMEOUT_SECONDS, env = env })
            )
         end)
      elseif block.language == "sh" then
         local cwd = checkout() -- a command may use what the one before it made
         for _, command in ipairs(dptlua_commands(block.code)) do
            commands = commands + 1
            it(block.place .. " runs " .. command, function()
               local options = { cwd = cwd, timeout = TIMEOUT_SECONDS, env = env }
               process.succeeded(process.run({ "sh", "-c", shorten(command) }, options))
            end)
         end
      end
   end
end

it("finds scripts and commands in the docs", function()
   assert.is_true(scripts > 0 and commands > 0)
end)
