/** Text from a user or another process, made unable to move the cursor or fake a line. */
export function escapeControls(text: string, allowed = ""): string {
  // Controls, and the characters that reorder or break a line.
  return text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, (character) =>
    allowed.includes(character)
      ? character
      : `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
