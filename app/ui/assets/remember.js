// Keeps the visitor's name or secret in a cookie, so that a reload resumes as the same person.
export default function ({ data }) {
  const secure = location.protocol === "https:" ? "; Secure" : "";
  document.cookie = `${data.name}=${encodeURIComponent(data.value)}; Path=/; Max-Age=7776000; SameSite=Strict${secure}`;
}
