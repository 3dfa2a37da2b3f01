package manual

import (
	"testing"

	"github.com/pulsed/pulsed/stream/models"
)

func TestReferenceOfModels(t *testing.T) {
	page := newReferencePage("Model files", "the catalogue in `stream/models`")
	page.paragraph("The [built-in pipelines](../models.md) download these files from their authors. Each is pinned to its SHA-256.")
	page.table("model", "files", "source", "licence")
	for _, model := range models.Catalogue() {
		var files []string
		for _, file := range model.Files {
			files = append(files, file.Name)
		}
		if model.NonCommercial {
			model.Licence += ", **not for commercial use**"
		}
		page.row("`"+model.Name+"`", codeList(files), model.Source, model.Licence)
	}
	page.requireCurrent(t, "models.md")
}
