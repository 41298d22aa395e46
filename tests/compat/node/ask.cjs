// The calls of tests/support/calls.py, through Node's SDKs: node ask.cjs SDK PROMPT
// It prints the whole answer, and then the streamed one.
const [sdk, prompt] = process.argv.slice(2);
const messages = [{ role: "user", content: prompt }];

async function joined(stream, textOf) {
  let text = "";
  for await (const chunk of await stream) text += textOf(chunk) ?? "";
  return text;
}

const calls = {
  async openai() {
    const { completions } = new (require("openai").OpenAI)().chat;
    const request = { model: "gpt-test", messages };
    return [
      (await completions.create(request)).choices[0].message.content,
      await joined(completions.create({ ...request, stream: true }), (c) => c.choices[0].delta.content),
    ];
  },
  async anthropic() {
    const client = new (require("@anthropic-ai/sdk").Anthropic)();
    const request = { model: "claude-test", max_tokens: 99, messages };
    return [
      (await client.messages.create(request)).content[0].text,
      await joined(client.messages.create({ ...request, stream: true }), (e) => e.delta?.text),
    ];
  },
  async gemini() {
    const { models } = new (require("@google/genai").GoogleGenAI)({});
    const request = { model: "gemini-test", contents: prompt };
    return [
      (await models.generateContent(request)).text,
      await joined(models.generateContentStream(request), (chunk) => chunk.text),
    ];
  },
};

calls[sdk]().then(
  (answers) => console.log(JSON.stringify(answers)),
  (error) => console.log(JSON.stringify({ status: error.status, message: error.message })),
);
