package aisdk

// Name is the format in the settings.
const Name = "ai-sdk"
