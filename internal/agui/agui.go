package agui

// Name is the format in the settings.
const Name = "ag-ui"
