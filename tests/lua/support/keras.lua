--- The models that tests/fixtures/keras/make.py saved, and architectures written for a test.
local checks = require "support.checks"
local dpt = require "dptlua"
local files = require "support.files"
local json = require "dkjson"

local keras = {}

keras.fixtures = files.root .. "/tests/fixtures/keras/"

local function tensors(lists)
   local found = {}
   for index, list in ipairs(lists) do
      found[index] = dpt.tensor(list)
   end
   return #found > 1 and found or found[1]
end

--- The input of a fixture such as "3/plain.keras", and what Keras recorded for it.
function keras.recorded(file)
   local version, name = file:match "^(%d)/(%a+)"
   local facts = json.decode(files.read(keras.fixtures .. version .. ".json"))[name]
   return tensors(facts.inputs), facts
end

--- Asserts that the model gives what Keras gave for that fixture.
function keras.agrees(model, file)
   local x, facts = keras.recorded(file)
   checks.near(facts.outputs, model(x), 2e-6)
end

--- Copies fixtures into a new folder, each under the name that is its key.
function keras.copies(by_name)
   local folder = files.temp_folder()
   for name, file in pairs(by_name) do
      files.write(folder .. "/" .. name, files.read(keras.fixtures .. file))
   end
   return folder
end

--- Writes JSON, or a table as JSON, into a new folder.
function keras.write(value)
   local text = type(value) == "table" and json.encode(value) or value
   return files.write(files.temp_folder() .. "/model.json", text)
end

function keras.object(class, config)
   return { class_name = class, config = config or {} }
end

--- The path of a Sequential's JSON, for samples of a shape.
function keras.sequential(shape, ...)
   local input = keras.object("InputLayer", { batch_shape = { json.null, table.unpack(shape) } })
   return keras.write(keras.object("Sequential", { layers = { input, ... } }))
end

return keras
