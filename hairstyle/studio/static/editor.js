// The Edit panel.
import { ACCENTS, createColourOptions, createSwatches, findNearestStyles } from "./colours.js";
import { $, createTile, replaceButtons } from "./dom.js";
import { Painter } from "./painter.js";
import { getControls, getHistory, hasChanges, listBeardReferences, listReferences, recordControls, state } from "./state.js";

const ATTRIBUTE_LABELS = { shape: "Shape", structure: "Texture", appearance: "Colour", fringe: "Fringe", beard: "Beard" };
const ADDITIONS = ["fringe", "beard"]; // Attributes that `hair` does not set.
const NO_BEARD = { key: "none", id: "none", name: "Clean-shaven", symbol: "◯" }; // Its id is the API's keyword.
const NEAREST_STYLE_COUNT = 6;

export class Editor {
  /** `onChange` runs after the controls change. `onAddReference` receives a callback for the new reference. */
  constructor({ onChange, onAddReference }) {
    Object.assign(this, { onChange, onAddReference });
    this.painter = new Painter({
      onMask: (mask) => this.changeControls({ mask, shape: null, length: null }),
      onStroke: (stroke) => {
        const points = stroke.map(([x, y]) => [Math.round(x * state.face.width), Math.round(y * state.face.height)]);
        this.changeControls({ strokes: [...(getControls().strokes ?? []), points] });
      },
    });
    $("undo").onclick = () => this.moveInHistory(-1);
    $("redo").onclick = () => this.moveInHistory(1);
    addEventListener("keydown", (event) => {
      const key = (event.ctrlKey || event.metaKey) && this.isOpen && event.key.toLowerCase();
      if (key === "z" || key === "y") this.moveInHistory(key === "y" || event.shiftKey ? 1 : -1);
    });
    $("tools").onchange = (event) => {
      if (event.target.value === "comb") $("show-orientation").checked = true;
      this.updateView();
    };
    $("show-orientation").onchange = $("colour").oninput = () => this.updateView();
    $("dye").onclick = () => this.setColour($("colour").value);
    for (const name of ACCENTS) $(name).onchange = () => this.changeControls({ [name]: $(name).value || null });
    $("length").onchange = () => this.changeControls({ length: $("length").value || null, mask: null });
    $("strength").onchange = () => this.changeControls({ strength: Number($("strength").value) });
  }

  get isOpen() {
    return !$("panel-edit").hidden && Boolean(state.face);
  }

  changeControls(changes) {
    recordControls({ ...getControls(), bald: null, ...changes });
    this.onChange();
  }

  setColour(color) {
    this.changeControls({ color, appearance: null });
  }

  /** Undoing a pending try-on discards it, because it is not in the history yet. */
  canMoveInHistory(offset) {
    const { entries, index } = getHistory();
    return state.pendingControls ? offset < 0 : index + offset in entries;
  }

  moveInHistory(offset) {
    if (!this.canMoveInHistory(offset)) return;
    if (state.pendingControls) state.pendingControls = null;
    else getHistory().index += offset;
    this.onChange();
  }

  /** A null `reference` selects the face's own attribute. Either replaces a painted mask or a dye. */
  setAttribute(attribute, reference) {
    if (ADDITIONS.includes(attribute)) return this.changeControls({ [attribute]: reference });
    const overridden = { shape: { mask: null }, structure: {}, appearance: { color: null } }[attribute];
    const controls = getControls();
    const { hair, mask, color } = controls;
    // `hair` sets every attribute, so it is expanded into the three before one can be unset.
    const expanded = { hair: null, shape: !mask ? hair : null, structure: hair, appearance: !color ? hair : null };
    for (const name of ["shape", "structure", "appearance"]) expanded[name] = controls[name] ?? expanded[name];
    this.changeControls({ ...(reference ? {} : expanded), ...overridden, [attribute]: reference });
  }

  openReferenceDialog(attribute) {
    const selectReference = (reference) => ($("reference-dialog").close(), this.setAttribute(attribute, reference));
    $("reference-title").textContent = `${ATTRIBUTE_LABELS[attribute]} from`;
    $("reference-options").replaceChildren(
      createTile({ name: "My own", image: state.face.image }, () => selectReference(null)),
      createTile({ name: "Add a photo", symbol: "+" }, () => ($("reference-dialog").close(), this.onAddReference(selectReference))),
      ...(attribute === "beard" ? [NO_BEARD, ...listBeardReferences()] : listReferences()).map((reference) => createTile(reference, () => selectReference(reference))),
    );
    $("reference-dialog").showModal();
  }

  updateView() {
    const controls = getControls();
    const tool = this.isOpen ? $("tools").querySelector(":checked").value : "";
    this.painter.setTool(tool);
    $("compare").hidden = Boolean(tool) || !hasChanges(controls);
    $("faces").hidden = Boolean(tool);
    $("orientation").hidden = !(this.isOpen && $("show-orientation").checked && $("orientation").src);
    $("panel-edit").inert = !state.face;
    $("undo").disabled = !this.canMoveInHistory(-1);
    $("redo").disabled = !this.canMoveInHistory(1);
    $("render").disabled = !hasChanges(controls);
    $("length").value = controls.length ?? "";
    $("strength").value = controls.strength ?? 1;
    for (const name of ACCENTS) {
      if ($(name).length <= 2) $(name).replaceChildren(...createColourOptions(state.colours));
      $(name).value = controls[name] ?? "";
    }
    const createAttributeTile = ([name, label]) => {
      const symbol = ADDITIONS.includes(name) ? (controls[name] ?? { symbol: "+" }).symbol : { shape: controls.mask && "✎", appearance: controls.color && "◐" }[name];
      const source = symbol ? null : (controls[name] ?? controls.hair ?? state.face);
      return createTile({ name: label, image: source?.image, symbol: symbol || "?" }, () => this.openReferenceDialog(name));
    };
    replaceButtons($("attributes"), Object.entries(ATTRIBUTE_LABELS).map(createAttributeTile));
    replaceButtons($("edit-colours"), createSwatches(state.colours, controls.color, (name) => this.setColour(name)));
    const selectAppearance = (style) => (($("colour").value = style.colour), this.setAttribute("appearance", style));
    const nearestStyles = findNearestStyles(listReferences(), $("colour").value, NEAREST_STYLE_COUNT);
    replaceButtons($("nearest"), nearestStyles.map((style) => createTile(style, () => selectAppearance(style), style.key === controls.appearance?.key)));
  }

  async showOverlays({ mask, orientation }) {
    $("orientation").src = orientation;
    await this.painter.loadMask(mask, state.face.faces[state.face.faceIndex].size);
  }

  /** The overlays belong to one face and one hairstyle, so painting is disabled until the next preview. */
  clearOverlays() {
    $("orientation").removeAttribute("src");
    this.painter.clearMask();
  }
}
